"""When a repeated call joins an earlier one, and when it runs anew."""

from datetime import UTC, datetime, timedelta

import pytest

from mcpcenter.models import Run, Ticket
from tests.support.center import apply_policy, wait_for_event
from tests.support.hosts import get_text, get_ticket
from tests.support.waiting import wait_until

REPLAYED = "mcpcenter/replayed"


@pytest.fixture(autouse=True)
def short_wait(center, settings):
    settings.WAIT_SECONDS = 0.3


@pytest.fixture
def left_uncollected(shop, settings):
    def leave(host, tool, **arguments):
        shop.is_stalling = True
        ticket = get_ticket(host.call(tool, **arguments))
        wait_until(lambda: shop.calls)
        shop.is_stalling = False
        shop.gate_is_open = True
        wait_until(lambda: not Ticket.objects.filter(state="running").exists())
        settings.WAIT_SECONDS = 10
        return ticket

    return leave


def test_a_retry_gets_the_earlier_result_and_is_told_so(center, shop, left_uncollected):
    host = center.host("dev")
    left_uncollected(host, "shop_get_when_open")
    again = host.call("shop_get_when_open")
    assert "this is a replay" in get_text(again) and "get_when_open done" in get_text(again) and len(shop.calls) == 1
    started = datetime.fromisoformat(wait_for_event("call.started")["at"])
    assert abs(datetime.fromisoformat(again.meta[REPLAYED]) - started) < timedelta(seconds=5)


def test_a_finished_read_is_not_joined_after_another_call(center, shop, left_uncollected):
    host = center.host("ops1")
    ticket = left_uncollected(host, "shop_get_when_open")
    host.text("shop_add_note", text="changed")
    assert host.text("shop_get_when_open") == "get_when_open done"
    assert len(shop.ran("get_when_open")) == 2
    assert get_text(host.resume(ticket)) == "get_when_open done"


def test_a_finished_read_is_joined_only_briefly(center, shop, left_uncollected, monkeypatch):
    host = center.host("dev")
    left_uncollected(host, "shop_get_when_open")
    monkeypatch.setattr("mcpcenter.actions.calls.repeated_calls.now", lambda: datetime.now(UTC) + timedelta(seconds=31))
    assert host.text("shop_get_when_open") == "get_when_open done" and len(shop.calls) == 2


def test_a_running_read_is_joined_after_other_reads_but_not_after_a_write(center, shop):
    host = center.host("ops1")
    ticket = get_ticket(host.call("shop_get_when_open"))
    host.call("shop_echo", text="a")
    again = host.call("shop_get_when_open")
    assert get_ticket(again) == ticket and REPLAYED in again.meta
    host.call("shop_add_note", text="changed")
    assert get_ticket(host.call("shop_get_when_open")) != ticket
    shop.gate_is_open = True


def test_a_running_read_is_not_joined_after_an_earlier_write_has_ended(center, shop):
    host = center.host("ops1")
    shop.is_stalling = True
    host.call("shop_add_note", text="slow")
    ticket = get_ticket(host.call("shop_get_when_open"))
    shop.is_stalling = False
    wait_for_event("call.finished", tool="add_note")
    assert get_ticket(host.call("shop_get_when_open")) != ticket
    shop.gate_is_open = True


@pytest.mark.parametrize(("tool", "arguments"), [("get_when_open", {}), ("add_note", {"text": "a"})])
def test_another_token_never_joins(center, shop, left_uncollected, tool, arguments):
    left_uncollected(center.host("ops1"), f"shop_{tool}", **arguments)
    assert center.host("ops1").text(f"shop_{tool}", **arguments) == f"{tool} done"
    assert len(shop.calls) == 2


def test_a_repeated_write_says_that_it_did_not_run_and_the_next_one_runs(center, shop, left_uncollected):
    host = center.host("ops1")
    left_uncollected(host, "shop_add_note", text="a")
    host.text("shop_echo", text="in between")
    assert "was not sent again" in host.text("shop_add_note", text="a") and len(shop.ran("add_note")) == 1
    assert host.text("shop_add_note", text="a") == "add_note done" and len(shop.ran("add_note")) == 2


def test_an_approved_call_is_joined_by_its_member_s_other_token(center, shop, left_uncollected):
    host = center.host("ops1")
    refund = {"order": "a", "amount": 1}
    center.approve(get_ticket(host.call("shop_refund", **refund)), "ops2")
    left_uncollected(host, "shop_refund", **refund)
    again = center.host("ops1").call("shop_refund", **refund)
    assert REPLAYED in again.meta and "refund done" in get_text(again) and len(shop.calls) == 1


@pytest.mark.parametrize("tool", ["get_when_open", "add_note"])
def test_a_skill_is_joined_by_the_same_rules(center, shop, left_uncollected, tool):
    step = {"id": "only", "server": "shop", "tool": tool, "arguments": {"text": "a"}}
    apply_policy({"skills": {"job": {"description": "Does a job.", "steps": [step]}}})
    host = center.host("ops1")
    left_uncollected(host, "skill_job")
    wait_until(lambda: not Run.objects.get().lease)
    assert center.host("ops1").text("skill_job") == f"{tool} done" and len(shop.calls) == 2
    host.text("shop_echo", text="in between")
    is_write = tool == "add_note"
    assert (REPLAYED in host.call("skill_job").meta) is is_write
    assert len(shop.ran(tool)) == (2 if is_write else 3)
