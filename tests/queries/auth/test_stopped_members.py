"""These tests check that a member's stop holds in every interface. test_permissions.py tries each address."""

from datetime import timedelta
from io import StringIO

import pytest
from django.core.exceptions import PermissionDenied
from django.core.management import CommandError, call_command
from django.utils.timezone import now

from mcpcenter.actions import approvals, emergency_stop
from mcpcenter.actions.people import client_sign_in, sign_in_links, tokens, users
from mcpcenter.actions.servers.tool_review import ToolReview, review_tools
from mcpcenter.models import Approval, Controls, Server, Token, Tool, User
from mcpcenter.models.tokens import hash_token
from mcpcenter.queries.auth.actor import COMMAND_ACTOR, Actor, Interface
from tests.signin.test_oauth import OAuthFlow
from tests.support.center import apply_policy, list_events, make_browser, wait_for_event
from tests.support.hosts import get_refusal, get_ticket


def get_user(name):
    return User.objects.get(username=name)


def stop_user(name):
    emergency_stop.set_stopped(get_user(name), True, by=COMMAND_ACTOR)


def run_stop_command(*arguments):
    output = StringIO()
    call_command("emergency_stop", *arguments, stdout=output)
    return output.getvalue()


def test_a_stopped_owner_cannot_regrade_until_the_stop_is_lifted(center):
    api = center.api("owner")
    tool = Tool.objects.get(name="drop_table")
    stop_user("owner")
    refused = api.patch(f"/tools/{tool.pk}/", json={"grade": "low"})
    assert (refused.status_code, Tool.objects.get(pk=tool.pk).grade) == (403, "critical")
    assert "has stopped the account owner" in refused.json()["detail"]
    emergency_stop.set_stopped(get_user("owner"), False, by=COMMAND_ACTOR)
    assert api.patch(f"/tools/{tool.pk}/", json={"grade": "low"}).status_code == 200


def test_only_the_command_lifts_the_stop_of_the_last_administrator(center):
    browser = make_browser("admin")
    api = center.api("admin")
    page = f"/mcpcenter/user/{get_user('admin').pk}/stop/"
    ticket = get_ticket(center.host("ops1").call("shop_refund", order="1", amount=1))
    Approval.objects.filter(pk=ticket).update(requester=get_user("admin"))
    browser.post(page)
    assert Approval.objects.get(pk=ticket).state == "withdrawn"

    assert "emergency_stop admin --lift" in browser.post(page, {"resume": ""}).text
    assert api.patch("/users/admin/", json={"stopped": False}).status_code == 403
    assert get_user("admin").stopped

    assert run_stop_command("admin", "--lift") == "admin works again.\n"
    lifted = wait_for_event("user.changed")
    assert (lifted["door"], lifted["after"]) == ("command", {"stopped": False})
    assert browser.get("/").status_code == api.get("/users/").status_code == 200


def test_the_command_stops_a_server_or_the_center_and_an_administrator_can_lift_those(center):
    run_stop_command("--server", "shop")
    run_stop_command("--center")
    assert Server.objects.get().stopped and Controls.objects.get().stopped
    center.api("admin").patch("/center/", json={"stopped": False}).raise_for_status()
    run_stop_command("--server", "shop", "--lift")
    assert center.host("dev").text("shop_echo", text="x") == "x"
    with pytest.raises(CommandError, match='Did you mean "shop"'):
        run_stop_command("--server", "shops")


def test_a_stopped_member_can_sign_out(database):
    apply_policy({"users": {"dev": {"stopped": True}}})
    browser = make_browser("dev")
    page = browser.get("/")
    assert page.status_code == 403 and 'action="/accounts/logout/"' in page.text
    assert browser.post("/accounts/logout/", follow=True).request["PATH_INFO"] == "/accounts/login/"


def test_a_stopped_administrator_is_no_successor(center):
    apply_policy({"users": {"second": {"admin": True, "stopped": True}}})
    api = center.api("admin")
    for change in ({"is_admin": False}, {"is_active": False}):
        assert "last administrator" in api.patch("/users/admin/", json=change).text
    assert "last administrator" in api.delete("/users/admin/").text
    assert api.delete("/users/second/").status_code == 204


def test_an_action_whose_actor_was_loaded_before_the_stop_is_refused(center):
    ticket = get_ticket(center.host("ops1").call("shop_refund", order="1", amount=1))
    tool = Tool.objects.get(name="drop_table")
    approval = Approval.objects.get(pk=ticket)
    token = Token.objects.get()
    admin, owner, ops1, ops2 = (Actor(Interface.CONSOLE, get_user(name)) for name in ("admin", "owner", "ops1", "ops2"))
    code = client_sign_in.create_sign_in_code(hash_token("verifier"), "laptop", by=owner)
    User.objects.filter(username__in=["admin", "owner", "ops1", "ops2"]).update(stopped=True)
    for action in (
        lambda: emergency_stop.set_stopped(get_user("admin"), False, by=admin),
        lambda: sign_in_links.create_sign_in_link(get_user("dev"), by=admin),
        lambda: tokens.revoke_token(token, by=admin),
        lambda: review_tools(tool.server, [ToolReview(tool.pk, "low")], by=owner),
        lambda: tokens.issue_token(Token(member=owner.user, expires_at=now() + timedelta(days=1)), by=owner),
        lambda: users.set_preferences("en", "", by=owner),
        lambda: users.set_password(get_user("owner"), None, by=owner),
        lambda: client_sign_in.redeem_sign_in_code(code, "verifier", by=Actor(Interface.API)),
        lambda: approvals.set_run_when_approved(approval, True, by=ops1),
        lambda: approvals.approve(approval, by=ops2),
    ):
        with pytest.raises(PermissionDenied, match="has stopped the account"):
            action()


def test_a_verdict_is_not_relayed_once_the_relay_is_stopped(center):
    apply_policy({"users": {"bot": {"kind": "service", "relays": True}}})
    approval = Approval.objects.get(pk=get_ticket(center.host("ops1").call("shop_refund", order="1", amount=1)))
    relayed = approvals.get_relayed_approver("ops2", by=Actor(Interface.API, get_user("bot")))
    stop_user("bot")
    with pytest.raises(PermissionDenied, match="has stopped the account bot"):
        approvals.approve(approval, by=relayed)


def test_hosts_stay_connected_and_can_sign_out_but_no_new_one_gets_in(center):
    flow = OAuthFlow(center)
    token = center.token("dev")
    connected = flow.redeem(flow.code())
    unused_code = flow.code()
    host = center.host(token=token)
    stop_user("dev")
    assert make_browser("dev").post(flow.url(), {"allow": ""}).status_code == 403
    assert flow.redeem(unused_code) == {"error": "invalid_grant"}
    assert center.http(token).get("/api/v1/config/cursor/?role=developer").status_code == 403
    assert center.http(token).get("/v0.1/servers").json()["servers"] == []
    assert get_refusal(host.call("shop_echo", text="x")) == "member_stopped"

    renewed = flow.renew(connected)
    assert flow.status(renewed) == 200
    flow.http.post("/oauth/revoke/", data=flow.client | {"token": renewed["refresh_token"]}).raise_for_status()
    assert flow.status(renewed) == 401 and len(list_events("token.revoked")) == 1

    emergency_stop.set_stopped(get_user("dev"), False, by=COMMAND_ACTOR)
    assert host.text("shop_echo", text="x") == "x"
