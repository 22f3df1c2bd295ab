"""Every page of the console has a fixed number of queries, is translated, and survives any query string."""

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


def add_rows(center, shop, numbers):
    """For each number, add a row to every table, and to each list on the pages of the sample rows."""
    step = {"id": "one", "server": "shop", "tool": "get_env"}
    for number in numbers:
        name = f"n{number}"
        policy = shop.policy()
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
        server = models.Server.objects.get(slug=name)
        member = models.User.objects.get(username=name)
        role = models.Role.objects.get(name="developer")
        dev = models.User.objects.get(username="dev")
        models.Membership.objects.create(role=role, member=member)
        models.Approver.objects.create(role=role, server=server)
        for holder in ({"role": role}, {"member": dev}):
            models.Grant.objects.create(server=server, up_to="low", **holder)
        models.Rule.objects.create(
            server=server, role=role, tools=["echo"], argument="text", kind="in", settings={"values": ["x"]}
        )
        models.Limit.objects.create(calls=500, server=server, role=role)
        check = models.Check.objects.create(name=name, skill=models.Skill.objects.get(name=name), account=member)
        for subject in ({"of": check}, {"server": server}):
            models.CheckResult.objects.create(fault="step", **subject)
        channel = models.Channel.objects.create(name=name, kind="webhook", url="${secret:absent}", key="k")
        models.Provider.objects.create(name=name, url="http://127.0.0.1:1")
        store_secret(name, "a value", by=COMMAND_ACTOR)
        center.host(name).text(f"{name}_echo", text="x")
        wait_for_event("call.finished", server=name)
        ticket = get_ticket(center.host("dev").call("shop_refund", order=name, amount=1))
        models.Delivery.objects.create(channel=channel, approval_id=ticket)
    rollups.roll_up_new_events()


def count_queries_by_table(browser, url):
    with CaptureQueriesContext(connection) as captured:
        assert browser.get(url).status_code == 200
    return Counter(query["sql"].partition(" FROM ")[2].split(" ")[0] for query in captured)


def test_no_pages_query_count_grows_with_the_rows(center, shop):
    ids = create_sample_rows(center)
    browsers = {name: make_browser(name) for name in ("admin", "dev", "owner", "ops1")}
    counts = []
    for numbers in ([1], [2, 3]):
        add_rows(center, shop, numbers)
        visits = [(name, url) for name, browser in browsers.items() for url in list_console_pages(browser, ids)]
        counts.append({(name, url): count_queries_by_table(browsers[name], url) for name, url in visits})
    assert len(counts[0]) > 150
    extra_queries = {visit: counts[1][visit] - queries for visit, queries in counts[0].items()}
    grown = [f"{visit}: {queries}" for visit, queries in extra_queries.items() if queries]
    assert not grown, "\n".join(grown)


def test_no_page_shows_a_chinese_reader_a_librarys_english(center, monkeypatch):
    chinese = trans_real.translation("zh-hans")
    missing = set()

    def translate(message, gettext=chinese.gettext):
        translated = gettext(message)
        if translated == message and message.isascii() and message not in chinese._catalog:
            missing.add(message)
        return translated

    ids = create_sample_rows(center)
    browser = make_browser("admin")
    monkeypatch.setattr(chinese, "gettext", translate)
    browser.defaults["HTTP_ACCEPT_LANGUAGE"] = "zh-CN"
    for url in list_console_pages(browser, ids):
        browser.get(url.partition("?")[0] + "?q=nothing")
    assert not missing, "\n".join(sorted(missing))


@pytest.mark.parametrize("text", ["\0", "9" * 30, "-1", "中文'\"<%_\\", ""])
def test_no_page_fails_on_what_is_typed_into_its_address(center, text):
    names = "q p o page server tool role member host again after before days session ticket seen id auth next"
    ids = create_sample_rows(center)
    browser = make_browser("admin")
    for url in list_console_pages(browser, ids):
        for parameters in (["q", "p", "o"] if url.startswith(("/mcpcenter/", "/audit/")) else [], names.split()):
            assert browser.get(url.partition("?")[0], dict.fromkeys(parameters, text)).status_code < 500, url
