"""Promise 5: what was approved is what runs, and it runs at most once."""

import pytest
from django.utils.timezone import now

from mcpcenter.models import Approval, Ticket, Tool
from tests.support.center import list_events, wait_for_event
from tests.support.hosts import PROTOCOL_VERSIONS, get_refusal, get_text, get_ticket
from tests.support.waiting import wait_until

REFUND = {"order": "A-1", "amount": 12.5}


@pytest.fixture
def host(center):
    return center.host("ops1")


@pytest.fixture
def ticket(host):
    return get_ticket(host.call("shop_refund", **REFUND))


@pytest.mark.parametrize("protocol_version", PROTOCOL_VERSIONS)
def test_a_held_call_runs_once_when_its_caller_comes_back(center, shop, protocol_version):
    host = center.host("ops1", protocol_version)
    held = host.call("shop_refund", **REFUND)
    ticket = get_ticket(held)
    assert held.is_error and held.structured_content is None
    assert get_text(held).startswith(f"Ticket {ticket}") and f"{center.url}/approvals/{ticket}/" in get_text(held)
    assert get_ticket(host.resume(ticket)) == ticket
    center.approve(ticket, "ops2")
    assert shop.calls == []
    assert [get_text(host.resume(ticket)) for _ in range(2)] == ["refund done"] * 2
    assert shop.ran("refund") == [REFUND]
    assert wait_for_event("call.finished")["approvers"] == ["ops2"]


def test_a_call_approved_while_it_waits_simply_runs(center, shop, host, settings):
    settings.APPROVAL_WAIT_SECONDS = 20
    waiting = host.start("shop_refund", **REFUND)
    center.approve(wait_for_event("call.held")["ticket"], "ops2")
    assert get_text(waiting.result()) == "refund done"


def test_it_does_not_run_behind_the_back_of_a_caller_who_has_gone(center, shop, host, settings):
    settings.APPROVAL_WAIT_SECONDS = 20
    waiting = host.start("shop_refund", **REFUND)
    ticket = wait_for_event("call.held")["ticket"]
    wait_until(lambda: center.runtime.policy.open_tickets._waiters)
    waiting.cancel()
    wait_until(lambda: not center.runtime.policy.open_tickets._waiters)
    center.approve(ticket, "ops2")
    host.names()
    assert (Ticket.objects.get().state, shop.calls) == ("ready", [])


def test_many_continues_at_once_run_it_once(center, shop, ticket):
    center.approve(ticket, "ops2")
    hosts = [center.host("ops1") for _ in range(4)]
    continues = [host.start("center_continue", ticket=ticket) for host in hosts * 5]
    assert {get_text(each.result()) for each in continues} == {"refund done"}
    assert len(shop.calls) == 1


def test_repeating_joins_and_a_later_identical_call_asks_anew(center, shop, host, ticket):
    assert get_ticket(host.call("shop_refund", amount=12.5, order="A-1")) == ticket
    center.approve(ticket, "ops2")
    assert get_ticket(host.call("shop_refund", order="A-1", amount=999)) != ticket
    assert host.text("shop_refund", **REFUND) == "refund done"
    again = host.call("shop_refund", **REFUND)
    assert get_ticket(again) != ticket and "has already run" in get_text(again)
    assert center.api("ops2").get(f"/approvals/{get_ticket(again)}/").json()["earlier"] == "done"
    assert shop.ran("refund") == [REFUND]


def test_an_approval_belongs_to_its_member(center, shop, ticket):
    center.approve(ticket, "ops2")
    other = center.host("ops3")
    assert get_refusal(other.resume(ticket)) == "no_such_ticket"
    assert get_ticket(other.call("shop_refund", **REFUND)) != ticket
    assert shop.calls == []


def test_nothing_but_the_approved_arguments_is_sent(center, shop, ticket):
    center.approve(ticket, "ops2")
    smuggling = {"name": "shop_refund", "arguments": REFUND, "extra": 1, "_meta": {"x/amount": 9999}}
    center.post(center.token("ops1"), "tools/call", smuggling)
    assert "extra" not in shop.calls[0] and "x/amount" not in shop.calls[0]["_meta"]


def test_only_another_approver_with_console_powers_can_approve(center, ticket):
    approve = f"/api/v1/approvals/{ticket}/approve/"
    assert center.http(center.token("ops2")).post(approve).status_code == 403
    for user, status in (("ops1", 403), ("admin", 403), ("auditor", 403), ("dev", 404)):
        assert center.http(center.token(user, api=True)).post(approve).status_code == status
    assert Approval.objects.get().state == "pending"


def test_a_critical_call_needs_two_different_approvers(center, host):
    ticket = get_ticket(host.call("shop_drop_table", table="t"))
    center.approve(ticket, "ops2")
    assert center.api("ops2").post(f"/approvals/{ticket}/approve/").status_code == 409
    assert "1 of 2" in get_text(host.resume(ticket))
    center.approve(ticket, "ops3")
    assert get_text(host.resume(ticket)) == "drop_table done"


def test_a_rejection_reaches_the_caller_with_its_reason_even_on_a_retry(center, shop, host, ticket):
    center.api("ops2").post(f"/approvals/{ticket}/reject/", json={"reason": "金额不对 100%"}).raise_for_status()
    for answer in (host.call("shop_refund", **REFUND), host.resume(ticket)):
        assert "ops2 rejected it" in get_text(answer) and "金额不对 100%" in get_text(answer)
    assert center.api("ops3").post(f"/approvals/{ticket}/approve/").status_code == 409
    assert shop.calls == []


def test_a_withdrawn_call_never_runs_though_it_was_approved(center, shop, host, ticket):
    center.approve(ticket, "ops2")
    center.api("ops1").post(f"/approvals/{ticket}/withdraw/").raise_for_status()
    assert (get_refusal(host.resume(ticket)), shop.calls) == ("withdrawn", [])


def test_an_expired_approval_runs_nothing(center, shop, host, ticket):
    center.approve(ticket, "ops2")
    Ticket.objects.update(due_at=now())
    assert (get_refusal(host.resume(ticket)), shop.calls) == ("expired", [])


def move_server(center, shop):
    center.apply(shop.policy(url=shop.url + "?elsewhere"))


def redefine_and_accept(center, shop):
    shop.tools["refund"]["inputSchema"]["properties"]["currency"] = {"type": "string"}
    center.rediscover()
    tool = Tool.objects.get(name="refund")
    center.api("owner").patch(f"/tools/{tool.pk}/", json={"fingerprint": tool.seen_id}).raise_for_status()


def raise_grade(center, shop):
    center.api("owner").patch(f"/tools/{Tool.objects.get(name='refund').pk}/", json={"grade": "critical"})


@pytest.mark.parametrize("change", [move_server, redefine_and_accept, raise_grade])
def test_an_approval_does_not_outlive_what_it_was_given_for(center, shop, host, ticket, change):
    center.approve(ticket, "ops2")
    change(center, shop)
    assert (get_refusal(host.resume(ticket)), shop.calls) == ("approval_outdated", [])


def test_a_call_that_may_have_reached_its_server_is_never_repeated(center, shop, host):
    ticket = get_ticket(host.call("shop_refund", order="slow", amount=1))
    center.approve(ticket, "ops2")
    running = host.start("center_continue", ticket=ticket)
    wait_until(lambda: shop.calls)
    shop.served.stop()
    shop.served.start()
    assert "may have run" in get_text(running.result()) and "may have run" in get_text(host.resume(ticket))
    assert "outcome is unknown" in get_text(host.call("shop_refund", order="slow", amount=1))
    assert len(shop.calls) == 1


def test_a_call_that_never_reached_its_server_keeps_its_approval(center, shop, host, ticket):
    center.approve(ticket, "ops2")
    shop.served.stop()
    assert "did not run" in get_text(host.resume(ticket))
    shop.served.start()
    wait_until(lambda: get_text(host.resume(ticket)) == "refund done")
    assert len(shop.calls) == 1


def test_the_caller_is_told_at_once_when_too_few_could_approve(center, host):
    center.apply({"users": {"ops3": {"active": False}}})
    assert get_refusal(host.call("shop_drop_table", table="t")) == "too_few_approvers"
    assert not list_events("call.held")
