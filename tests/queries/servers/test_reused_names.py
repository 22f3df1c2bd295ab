"""These tests check that a server, role or user that takes a deleted one's name gets nothing of the old one's."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from audit.models import Event
from mcpcenter.actions import edits
from mcpcenter.actions.credentials.secrets import store_member_credential
from mcpcenter.models import Call, Channel, Check, Credential, KeptResult, Provider, Role, Server, User
from mcpcenter.queries.auth.actor import COMMAND_ACTOR, Actor, Interface
from tests.support.center import apply_policy, make_browser, wait_for_event
from tests.support.hosts import get_refusal, get_ticket
from tests.support.waiting import wait_until

SKILL = {"description": "Looks.", "steps": [{"id": "one", "server": "shop", "tool": "get_env"}]}


def replace_server(center, shop, **settings):
    """Delete the shop, and add one of that name for another owner."""
    center.api("admin").delete("/servers/shop/").raise_for_status()
    center.apply({"servers": shop.policy(owner="outsider", **settings)["servers"]})


def list_results(api, path):
    return api.get(path).raise_for_status().json()["results"]


def test_the_new_owner_sees_only_the_new_servers_calls_events_and_results(center, shop):
    center.apply(shop.policy(keep_results_minutes=60))
    center.host("dev").text("shop_echo", text="old salary")
    get_ticket(center.host("ops1").call("shop_refund", order="old salary", amount=1))
    old = wait_for_event("call.finished")["seq"]
    wait_until(KeptResult.objects.exists)
    replace_server(center, shop, keep_results_minutes=60)
    added = wait_for_event("server.added")["seq"]
    center.host("dev").text("shop_echo", text="new")
    wait_until(lambda: KeptResult.objects.count() == 2)
    assert "old salary" in center.api("auditor").post(f"/calls/{old}/result/").text
    center.api("admin").delete("/users/ops1/").raise_for_status()  # Their request goes too, which is recorded.

    owner = center.api("outsider")
    browser = make_browser("outsider")
    (call,) = list_results(owner, "/calls/?server=shop")
    about_shop = list_results(owner, "/events/?server=shop")
    assert min(event["seq"] for event in about_shop) == added
    assert {"result.read", "approval.deleted"}.isdisjoint(event["kind"] for event in about_shop)
    assert "old salary" not in owner.get("/calls/export/jsonl/").text
    assert owner.post(f"/calls/{old}/result/").status_code == 404
    assert browser.get(f"/mcpcenter/call/{old}/change/").status_code == 404
    assert "new" in owner.post(f"/calls/{call['seq']}/result/").raise_for_status().text
    assert old in [event["seq"] for event in list_results(center.api("dev"), "/calls/")]


def test_what_is_recorded_later_about_a_call_to_the_old_server_stays_hidden(center, shop):
    host = center.host("dev")
    for _ in range(2):
        assert get_refusal(host.call("shop_add_note", text="old salary"))
    running = host.start("shop_get_when_open")
    wait_until(lambda: shop.calls)
    replace_server(center, shop)
    shop.gate_is_open = True
    running.result()
    center.flush_refusal_counts()
    wait_until(lambda: Call.objects.filter(server="shop").count() == 3)
    assert list_results(center.api("outsider"), "/calls/") == []


def test_a_skill_and_its_checks_do_not_pass_to_the_new_server(center, shop):
    skill_policy = {"skills": {"look": SKILL}, "checks": {"daily": {"skill": "look"}}}
    center.apply(skill_policy | {"users": {"dev": {"admin": True, "grants": [{"skills": ["look"]}]}}})
    assert center.api("dev").post(f"/checks/{Check.objects.get().name}/run/").status_code == 200
    assert Check.objects.get().results.count() == 1
    replace_server(center, shop)
    owner = center.api("outsider")
    assert list_results(owner, "/skills/") == list_results(owner, "/checks/") == []
    assert get_refusal(center.host("dev").call("skill_look"))

    center.apply(skill_policy)
    assert center.host("dev").text("skill_look")
    assert Check.objects.get().results.count() == 0


def test_a_check_that_was_running_on_the_old_server_does_not_quote_it_to_the_new_owner(center, shop, stack):
    skill = SKILL | {"steps": [{"id": "one", "server": "shop", "tool": "get_when_open"}]}
    check = {"skill": "look", "expect": "steps.one.content[0].text == 'other'"}
    skill_policy = {"skills": {"look": skill}, "checks": {"daily": check}}
    center.apply(skill_policy | {"users": {"dev": {"admin": True, "grants": [{"skills": ["look"]}]}}})
    running = stack.enter_context(ThreadPoolExecutor()).submit(center.api("dev").post, "/checks/daily/run/")
    try:
        wait_until(lambda: shop.calls)
        replace_server(center, shop)
        center.apply(skill_policy)
    finally:
        shop.gate_is_open = True
    running.result().raise_for_status()
    assert "get_when_open done" in center.api("auditor").get("/checks/daily/results/").text
    assert "get_when_open done" not in center.api("outsider").get("/checks/daily/results/").raise_for_status().text


@pytest.mark.parametrize("narrowing", [{"servers": ["shop"]}, {"tools": ["shop_*"]}])
def test_a_token_narrowed_to_the_old_server_reaches_neither_the_new_nor_any_other(center, shop, narrowing):
    center.add("other", url=shop.url)
    host = center.host(token=center.token("dev", **narrowing))
    assert host.text("shop_echo", text="x") == "x"
    replace_server(center, shop)
    assert [get_refusal(host.call(name, text="x")) for name in ("shop_echo", "other_echo")] == ["token_narrowed"] * 2


def test_a_members_credential_stays_only_while_a_server_that_asked_for_it_does(center, shop):
    personal = {"auth": "personal", "headers": {"X-Key": "${secret:key}"}}
    center.apply({"servers": dict.fromkeys(["shop", "other"], {"url": shop.url} | personal)})
    store_member_credential("key", "dev's own value", by=Actor(Interface.CONSOLE, User.objects.get(username="dev")))
    edits.delete(Server.objects.get(slug="other"), by=COMMAND_ACTOR)
    assert Credential.objects.count() == 1
    replace_server(center, shop, **personal)
    assert Credential.objects.count() == 0


def test_a_new_role_gets_no_tokens_groups_or_channels_of_the_old(center, shop):
    hook = {"kind": "webhook", "url": "${secret:absent}", "key": "${secret:absent}"}
    groups = {"eng": "developer", "sre": "developer, ops"}
    apply_policy(
        {
            "channels": {"one": hook | {"roles": ["developer"]}, "two": hook | {"roles": ["developer", "ops"]}},
            "providers": {"corp": {"url": shop.url, "client_id": "c", "client_secret": "s", "groups": groups}},
        }
    )
    token = center.token("dev", roles=["developer"])
    edits.delete(Role.objects.get(name="developer"), by=COMMAND_ACTOR)
    center.apply(shop.policy())
    assert get_refusal(center.host(token=token).call("shop_echo", text="x")) == "token_narrowed"
    assert Provider.objects.get().groups == {"sre": "ops"}
    assert [channel.roles for channel in Channel.objects.all()] == [["developer (deleted)"], ["ops"]]


def test_a_new_user_gets_no_calls_or_browser_session_of_the_old(center, shop):
    center.apply({"users": {"last": {"grants": [{"server": "shop", "up_to": "low"}]}}})
    center.host("last").text("shop_echo", text="x")
    wait_for_event("call.finished")
    browser = make_browser("last")
    edits.delete(User.objects.get(username="last"), by=COMMAND_ACTOR)
    center.apply({"users": {"last": {}}})
    assert Event.objects.filter(actor="last").exists()
    assert list_results(center.api("last"), "/events/?member=last") == []
    assert browser.get("/").status_code == 302
