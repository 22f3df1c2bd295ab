"""What holds for every page of the console."""

from collections import Counter

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils.translation import trans_real

from mcpcenter import models
from mcpcenter.actions.audit_log import rollups
from mcpcenter.actions.credentials.secrets import store_secret
from mcpcenter.queries.auth.actor import COMMAND_ACTOR
from tests.support.center import make_browser, wait_for_event
from tests.support.hosts import get_ticket
from tests.support.routes import create_sample_rows, list_console_pages


def grow(center, shop, numbers):
    """One more of everything for each number, and of all that belongs to the first rows."""
    step = {"id": "one", "server": "shop", "tool": "get_env"}
    for number in numbers:
        name, policy = f"n{number}", shop.policy()
        shop.tools[f"get_{name}"] = shop.tools["echo"] | {"name": f"get_{name}"}
        granted = [{"server": name, "up_to": "low"}]
        center.apply(
            {
                "users": {name: {"grants": granted}},
                "servers": {name: policy["servers"]["shop"]},
                "roles": {name: {"members": ["dev", name], "grants": granted, "approves": [name]}},
                "skills": {name: {"description": "Looks.", "steps": [step]}},
            }
        )
        center.rediscover()
        server, member = models.Server.objects.get(slug=name), models.User.objects.get(username=name)
        role, dev = models.Role.objects.get(name="developer"), models.User.objects.get(username="dev")
        models.Membership.objects.create(role=role, member=member)
        models.Approver.objects.create(role=role, server=server)
        for holder in ({"role": role}, {"member": dev}):
            models.Grant.objects.create(server=server, up_to="low", **holder)
        models.Rule.objects.create(
            server=server, role=role, tools=["echo"], argument="text", kind="in", settings={"values": ["x"]}
        )
        models.Limit.objects.create(calls=500, server=server, role=role)
        check = models.Check.objects.create(name=name, skill=models.Skill.objects.get(name=name), account=member)
        for about in ({"of": check}, {"server": server}):
            models.CheckResult.objects.create(fault="step", **about)
        channel = models.Channel.objects.create(name=name, kind="webhook", url="${secret:absent}", key="k")
        models.Provider.objects.create(name=name, url="http://127.0.0.1:1")
        store_secret(name, "a value", by=COMMAND_ACTOR)
        center.host(name).text(f"{name}_echo", text="x")
        wait_for_event("call.finished", server=name)
        ticket = get_ticket(center.host("dev").call("shop_refund", order=name, amount=1))
        models.Delivery.objects.create(channel=channel, approval_id=ticket)
    rollups.roll_up_new_events()


def queries_for(browser, url):
    with CaptureQueriesContext(connection) as captured:
        assert browser.get(url).status_code == 200
    return Counter(query["sql"].partition(" FROM ")[2].split(" ")[0] for query in captured)


def test_no_pages_query_count_grows_with_the_rows(center, shop):
    ids, browsers = create_sample_rows(center), {name: make_browser(name) for name in ("admin", "dev", "owner", "ops1")}
    counts = []
    for numbers in ([1], [2, 3]):
        grow(center, shop, numbers)
        visits = [(name, url) for name, browser in browsers.items() for url in list_console_pages(browser, ids)]
        counts.append({(name, url): queries_for(browsers[name], url) for name, url in visits})
    assert len(counts[0]) > 150
    grown = [f"{visit}: {more}" for visit, few in counts[0].items() if (more := counts[1][visit] - few)]
    assert not grown, "\n".join(grown)


def test_no_page_shows_a_chinese_reader_a_librarys_english(center, monkeypatch):
    chinese, missing = trans_real.translation("zh-hans"), set()

    def translate(message, usual=chinese.gettext):
        said = usual(message)
        missing.update([message] if said == message and message.isascii() and message not in chinese._catalog else [])
        return said

    ids, browser = create_sample_rows(center), make_browser("admin")
    monkeypatch.setattr(chinese, "gettext", translate)
    browser.defaults["HTTP_ACCEPT_LANGUAGE"] = "zh-CN"
    for url in list_console_pages(browser, ids):
        browser.get(url.partition("?")[0] + "?q=nothing")
    assert not missing, "\n".join(sorted(missing))


@pytest.mark.parametrize("text", ["\0", "9" * 30, "-1", "中文'\"<%_\\", ""])
def test_no_page_fails_on_what_is_typed_into_its_address(center, text):
    names = "q p o page server tool role member host again after before days session ticket seen id auth next"
    ids, browser = create_sample_rows(center), make_browser("admin")
    for url in list_console_pages(browser, ids):
        for asked in (["q", "p", "o"] if url.startswith(("/mcpcenter/", "/audit/")) else [], names.split()):
            assert browser.get(url.partition("?")[0], dict.fromkeys(asked, text)).status_code < 500, url
