"""The console's forms save only what their editor may and means to change, and its pages escape foreign text."""

import re

import pytest

from mcpcenter.models import Grant, Role, Secret, Server, Token, Tool
from tests.servers.shop import define_tool
from tests.support.center import make_browser, wait_for_event
from tests.support.hosts import get_ticket

MARKUP = "<img src=x onerror=alert(1)>"
NO_ROWS = {
    f"{name}-{count}_FORMS": 0 for name in ("memberships", "grants", "approves") for count in ("TOTAL", "INITIAL")
}


def test_text_from_servers_and_agents_stays_text(center, shop):
    schema = {"type": "object", "properties": {MARKUP: {"description": MARKUP, "enum": [MARKUP]}}}
    shop.tools[MARKUP] = define_tool(MARKUP, MARKUP) | {"inputSchema": schema}
    center.add("evil", url=shop.url, title=MARKUP, description=MARKUP, tools={MARKUP: "high"})
    evil = Tool.objects.get(name=MARKUP)
    ticket = get_ticket(
        center.host(token=center.token("ops1", name=MARKUP)).call(evil.exposed_name, **{MARKUP: MARKUP})
    )
    center.api("ops2").post(f"/approvals/{ticket}/reject/", json={"reason": MARKUP})
    pages = [
        *(f"/approvals/{ticket}/", f"/mcpcenter/tool/{evil.pk}/change/", f"/try/?tool={evil.exposed_name}"),
        *(
            f"/mcpcenter/call/{wait_for_event('call.held')['seq']}/change/",
            f"/mcpcenter/server/{evil.server_id}/change/",
        ),
        *(f"/mcpcenter/token/{Token.objects.get(name=MARKUP).pk}/change/", "/mcpcenter/call/", "/mcpcenter/server/"),
    ]
    for user, page in [
        *(("ops1", page) for page in pages),
        ("admin", "/servers/evil/review/"),
        ("admin", "/audit/event/"),
    ]:
        html = make_browser(user).get(page).text
        assert "&lt;img" in html and MARKUP not in html, page


def test_a_conflicting_edit_is_refused_with_what_was_typed_and_can_then_be_saved(center):
    browser = make_browser("admin")
    page = f"/mcpcenter/role/{Role.objects.get(name='ops').pk}/change/"
    center.api("admin").patch("/roles/ops/", json={"description": "theirs"})
    refused = browser.post(page, NO_ROWS | {"description": "mine", "revision": 0}).text
    assert "Someone else changed" in refused and 'value="mine"' in refused
    assert Role.objects.get(name="ops").description == "theirs"
    revision = re.search(r'name="revision" value="(\d+)"', refused)[1]
    assert browser.post(page, NO_ROWS | {"description": "mine", "revision": revision}).status_code == 302


@pytest.mark.parametrize(("chosen", "granted"), [("", False), ("*", True)])
def test_all_servers_must_be_chosen_on_purpose(center, chosen, granted):
    grant = {"grants-TOTAL_FORMS": 1, "grants-0-server": chosen, "grants-0-up_to": "high"}
    make_browser("admin").post("/mcpcenter/role/add/", NO_ROWS | grant | {"name": "new"})
    assert Grant.objects.filter(role__name="new", server=None).exists() is granted


def test_an_owners_form_cannot_change_the_connection(center, shop):
    posted = {"title": "mine", "timeout": 5, "url": "http://127.0.0.1:1/", "command": "sh", "revision": 0}
    assert make_browser("owner").post(f"/mcpcenter/server/{Server.objects.get().pk}/change/", posted).status_code == 302
    assert Server.objects.values_list("title", "url", "command").get() == ("mine", shop.url, [])


def test_a_secrets_form_never_saves_a_blank_or_a_mask(center):
    browser = make_browser("admin")
    browser.post("/mcpcenter/secret/add/", {"name": "key", "source": "stored", "value": "the-real-value"})
    page = f"/mcpcenter/secret/{Secret.objects.get().pk}/change/"
    assert not re.search(r'<input type="password"[^>]* value=', browser.get(page).text)
    assert browser.post(page, {"source": "stored", "value": ""}).status_code == 200
    assert Secret.objects.get().reveal() == "the-real-value"
    browser.post(page, {"source": "stored", "value": "the-next-value"})
    assert Secret.objects.get().reveal() == "the-next-value"


def test_a_review_of_a_definition_that_has_changed_since_is_refused(center, shop):
    unread = Tool.objects.get(name="unheard_of")
    shop.tools["unheard_of"]["description"] = "Something else."
    center.rediscover()
    posted = {f"grade-{unread.pk}": "low", f"read-{unread.pk}": unread.seen_id}
    assert "changed while you were reading" in make_browser("owner").post("/servers/shop/review/", posted).text
    assert Tool.objects.get(name="unheard_of").grade == ""
