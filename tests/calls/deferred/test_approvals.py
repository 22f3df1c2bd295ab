"""Held calls and requests for access, from the request to its end."""

from datetime import timedelta

import pytest
from django.utils.timezone import now

from mcpcenter.actions import access_requests, approvals
from mcpcenter.actions.servers.tool_review import ToolReview, review_tools
from mcpcenter.models import Approval, Grant, Membership, Server, Ticket, Tool, User
from mcpcenter.policyfile.export import export_policy
from mcpcenter.queries.auth.actor import COMMAND_ACTOR
from tests.support.center import apply_policy, list_events, make_browser, wait_for_event
from tests.support.hosts import get_refusal, get_text, get_ticket
from tests.support.waiting import wait_until

REFUND = {"order": "A-1", "amount": 1}


def hold(host, **more):
    return get_ticket(host.call("shop_refund", **REFUND | more))


def press(user, ticket, verb, **form):
    return make_browser(user).post(f"/approvals/{ticket}/", {"verb": verb, **form})


def test_a_grade_s_terms_are_copied_into_the_approval(center):
    center.apply({"grades": {"high": {"approvals": 2, "minutes_to_decide": 5, "minutes_to_run": 1}}})
    assert apply_policy(export_policy(), prune=True).changes == []
    ticket = hold(center.host("ops1"))
    center.api("admin").patch("/grades/high/", json={"approvals": 1, "minutes_to_run": 60}).raise_for_status()
    center.approve(ticket, "ops2")
    assert Approval.objects.get().state == "pending"
    assert Approval.objects.get().decide_by < now() + timedelta(minutes=5)
    center.approve(ticket, "ops3")
    assert Ticket.objects.get().due_at < now() + timedelta(minutes=1)


def test_a_requester_confirms_only_where_allowed_and_only_in_a_browser(center, shop):
    center.apply({"users": {"dev": {"grants": [{"server": "shop", "up_to": "high"}]}}, "roles": {"ops": {}}})
    host = center.host("dev")
    assert get_refusal(host.call("shop_refund", **REFUND)) == "too_few_approvers"
    assert "shop_refund needs 1" in make_browser("admin").get("/").text
    center.apply({"grades": {"high": {"requester_confirms": True}}})
    assert "shop_refund needs 1" not in make_browser("admin").get("/").text
    first = hold(host)
    second = hold(host, amount=2)
    assert "signed-in browser" in center.api("dev").post(f"/approvals/{first}/approve/").text
    for ticket in (first, second):
        press("dev", ticket, "approve")
    assert get_text(host.resume(first)) == "refund done"
    center.apply({"grades": {"high": {}}})
    assert get_refusal(host.resume(second)) == "approval_outdated"


def test_a_member_can_have_only_so_many_pending(center):
    center.apply({"center": {"max_pending": 2}})
    host = center.host("ops1")
    tickets = [hold(host, amount=amount) for amount in (1, 2)]
    assert get_refusal(host.call("shop_refund", order="a", amount=3)) == "too_many_pending"
    assert hold(host, amount=2) == tickets[1]
    others = hold(center.host("ops2"))
    rejected = center.api("ops2").post("/approvals/reject-many/", json={"ids": [*tickets, others], "reason": "no"})
    assert {row["id"] for row in rejected.json()} == set(tickets)
    assert hold(host, amount=3)


@pytest.mark.parametrize("by_tool", [False, True])
def test_run_when_approved_needs_no_caller_and_keeps_the_result(center, shop, by_tool):
    policy = shop.policy()
    policy["servers"]["shop"]["tools"]["refund"] = {"grade": "high", "run_when_approved": by_tool}
    center.apply(policy)
    host = center.host("ops1")
    ticket = hold(host)
    if not by_tool:
        center.api("ops1").post(f"/approvals/{ticket}/amend/", json={"run_when_approved": True}).raise_for_status()
    center.approve(ticket, "ops2")
    wait_until(Ticket.objects.filter(state="done").exists)
    assert host.text("shop_refund", **REFUND).endswith("]\nrefund done")
    assert shop.ran("refund") == [REFUND]


def test_an_unattended_call_is_asked_of_the_policy_again(center, shop):
    ticket = hold(center.host("ops1"))
    press("ops1", ticket, "unattended")
    center.apply({"users": {"ops1": {"grants": [{"server": "shop", "deny": True}]}}})
    center.approve(ticket, "ops2")
    assert (wait_for_event("call.refused")["reason"], shop.calls) == ("denied", [])


def test_a_relayed_verdict_is_checked_and_recorded_as_the_approver_s(center):
    center.apply(
        {"users": {"oa": {"kind": "service", "relays": True}}, "grades": {"high": {"requester_confirms": True}}}
    )
    approve = f"/approvals/{hold(center.host('ops1'))}/approve/"
    relay = center.api("oa")
    for api, approver in ((relay, "ops1"), (relay, "dev"), (relay, "oa"), (center.api("ops3"), "ops2")):
        assert api.post(approve, json={"approver": approver}).status_code == 403
    assert relay.post(approve).status_code == 403
    assert relay.post(approve, json={"approver": "ops2"}).json()["state"] == "approved"
    assert [wait_for_event("approval.reviewed")[key] for key in ("actor", "via")] == ["ops2", "oa"]


def test_a_tool_is_asked_for_granted_and_expires(center):
    api = center.api("dev")
    host = center.host("dev")
    asked = {"tool": "shop_add_note", "hours": 2, "reason": "值班"}
    request = api.post("/approvals/", json=asked).json()
    assert api.post("/approvals/", json=asked).status_code == 409
    assert api.post(f"/approvals/{request['id']}/approve/").status_code == 403
    center.approve(request["id"], "ops1")
    assert host.text("shop_add_note", text="a") == "add_note done"
    assert list_events("grant.added")[-1]["actor"] == "ops1"
    temporary = Grant.objects.filter(member__username="dev")
    assert now() + timedelta(hours=1) < temporary.get().expires_at < now() + timedelta(hours=2)
    temporary.update(expires_at=now())
    access_requests.remove_expired_access()
    assert get_refusal(host.call("shop_add_note", text="a")) == "not_granted"


def test_only_an_administrator_gives_a_role(center):
    request = center.api("dev").post("/approvals/", json={"role": "ops", "hours": 1, "reason": "a"}).json()["id"]
    assert center.api("ops1").post(f"/approvals/{request}/approve/").status_code == 404
    center.approve(request, "admin")
    assert Membership.objects.get(member__username="dev", role__name="ops").expires_at


@pytest.mark.parametrize(
    "asked",
    [{"tool": "shop_echo"}, {"tool": "shop_unheard_of"}, {"role": "developer"}, {}, {"role": "ops", "hours": 721}],
)
def test_what_cannot_be_asked_for(center, asked):
    assert center.api("dev").post("/approvals/", json={"hours": 1, "reason": "a"} | asked).status_code == 400


def test_a_request_for_access_expires(center):
    center.api("dev").post("/approvals/", json={"role": "ops", "hours": 1, "reason": "a"})
    Approval.objects.update(decide_by=now())
    approvals.expire_approvals()
    assert Approval.objects.get().state == "expired"


@pytest.mark.parametrize(("table", "code"), [("server", "server"), ("user", "member"), ("controls", "center")])
def test_an_emergency_stop_ends_pending_approved_and_queued_calls(center, shop, settings, table, code):
    center.apply(shop.policy(concurrency=1))
    host = center.host("ops1")
    center.approve(approved := hold(host), "ops2")
    settings.APPROVAL_WAIT_SECONDS = 20
    waiting = host.start("shop_refund", order="b", amount=2)
    running = host.start("shop_get_when_open")
    wait_until(lambda: shop.calls and len(list_events("call.held")) == 2)
    queued = host.start("shop_echo", text="a")
    wait_until(lambda: sum(center.service._dispatcher._limits._calls.values()) == 2)
    pk = {"server": Server.objects.get().pk, "user": User.objects.get(username="ops1").pk, "controls": 1}[table]
    make_browser("admin").post(f"/mcpcenter/{table}/{pk}/stop/")
    shop.gate_is_open = True
    assert [get_refusal(call.result()) for call in (waiting, queued, running)] == [f"{code}_stopped"] * 2 + [None]
    make_browser("admin").post(f"/mcpcenter/{table}/{pk}/stop/", {"resume": ""})
    assert host.resume(approved).is_error
    assert host.text("shop_echo", text="b") == "b"
    assert [call["name"] for call in shop.calls] == ["get_when_open", "echo"]


def test_no_file_lifts_a_stop_unasked(center, shop):
    center.api("admin").patch("/center/", json={"stopped": True}).raise_for_status()
    center.apply(shop.policy() | {"center": {}}, prune=True)
    assert get_refusal(center.host("dev").call("shop_echo", text="a")) == "center_stopped"


def test_the_page_describes_the_definition_that_the_ticket_is_bound_to(center, shop):
    ticket = get_ticket(center.host("ops1").call("shop_refund", order="1", amount=1))
    shop.tools["refund"]["description"] = "Pays twice."
    center.rediscover()
    tool = Tool.objects.get(name="refund")
    review_tools(tool.server, [ToolReview(tool.pk, "high", tool.seen_id)], by=COMMAND_ACTOR)
    page = make_browser("ops2").get(f"/approvals/{ticket}/").text
    assert "A tool." in page and "Pays twice." not in page
