"""Promise 2: a call is recorded before its server hears of it, and gets exactly one closing event."""

from contextlib import contextmanager

from django.db import OperationalError, connection

from audit.models import Event
from mcpcenter.actions.calls import leases, tickets
from mcpcenter.calls.runtime.batch_commit import BatchCommitter
from mcpcenter.models import Lease, Ticket
from tests.support.center import list_events, wait_for_event
from tests.support.hosts import get_refusal, get_ticket
from tests.support.load import Load, assert_calls_recorded_once
from tests.support.waiting import wait_until


@contextmanager
def log_unwritable():
    """Make every write to the audit log fail while this block runs."""
    with connection.cursor() as cursor:
        cursor.execute("ALTER TABLE audit_event RENAME TO audit_away")
        try:
            yield
        finally:
            cursor.execute("ALTER TABLE audit_away RENAME TO audit_event")


def test_a_call_is_on_record_before_the_server_hears_of_it(center, shop):
    running = center.host("dev").start("shop_get_when_open")
    wait_until(lambda: shop.calls)
    assert len(list_events("call.started")) == 1 and not list_events("call.finished")
    shop.gate_is_open = True
    running.result()
    assert wait_for_event("call.finished")["closes"] == wait_for_event("call.started")["seq"]


def test_no_call_runs_while_the_log_cannot_be_written(center, shop):
    host = center.host("ops1")
    running = host.start("shop_get_when_open")
    wait_until(lambda: shop.calls)
    with log_unwritable():
        shop.gate_is_open = True
        running.result()
        assert get_refusal(host.call("shop_echo", text="x")) == "log_unavailable"
        assert get_refusal(host.call("shop_refund", order="1", amount=1)) == "log_unavailable"
    assert len(shop.calls) == 1
    assert wait_for_event("call.finished")["outcome"] == "ok"
    assert host.text("shop_echo", text="again") == "again"


def test_calls_stop_at_the_free_space_reserve_and_changes_go_on(center, shop, settings):
    settings.RESERVE_BYTES = 1 << 60
    center.portal.start_task_soon(center.runtime.audit.measure_disk_space).result()
    assert get_refusal(center.host("dev").call("shop_echo", text="x")) == "log_unavailable"
    assert center.api("admin").patch("/users/dev/", json={"is_active": False}).status_code == 200
    assert shop.calls == []


def test_a_call_that_was_given_up_for_dead_is_not_closed_twice(center, shop):
    host = center.host("dev")
    running = host.start("shop_get_when_open")
    wait_until(lambda: shop.calls)
    leases.release(Lease.objects.get())
    shop.gate_is_open = True
    running.result()
    host.text("shop_echo", text="in the same batch, perhaps")
    wait_for_event("call.finished", tool="echo")
    assert list(Event.objects.filter(tool="get_when_open").exclude(closes=None).values_list("outcome")) == [
        ("unknown",)
    ]


def test_after_kill_9_under_load_every_call_that_ran_is_recorded_and_closed_once(installed, shop):
    installed.env["MCPCENTER_LEASE_SECONDS"] = "2"
    installed.apply(shop.policy())
    tokens = [installed.token("dev")] * 8
    for _ in range(2):
        serving = installed.serve()
        stuck = len(shop.ran("get_when_open"))
        with Load(installed, tokens, pause=0) as load, Load(installed, tokens[:2], "shop_get_when_open"):
            load.wait_for_successes(100)
            wait_until(lambda stuck=stuck: len(shop.ran("get_when_open")) > stuck)
            serving.process.kill()
    installed.serve()
    finished = assert_calls_recorded_once(installed, shop, installed.api("auditor"))
    assert {row["outcome"] for row in finished if row["tool"] == "get_when_open"} == {"unknown"}


def lose_the_reply(monkeypatch, owner, name):
    """Make the next call of this function commit, and then fail as if the connection had broken before the reply."""
    real = getattr(owner, name)

    def commit_and_break(*arguments):
        monkeypatch.setattr(owner, name, real)
        real(*arguments)
        raise OperationalError("server closed the connection unexpectedly")

    monkeypatch.setattr(owner, name, commit_and_break)


def test_a_start_that_was_committed_without_a_reply_is_closed_and_running_calls_are_left_alone(
    center, shop, monkeypatch
):
    host = center.host("dev")
    first_lease = center.runtime.leases.current_id
    running = host.start("shop_get_when_open")
    wait_until(lambda: shop.calls)
    lose_the_reply(monkeypatch, BatchCommitter, "commit")
    assert get_refusal(host.call("shop_echo", text="x")) == "log_unavailable"
    wait_until(lambda: center.runtime.leases.current_id != first_lease)
    assert host.text("shop_echo", text="meanwhile") == "meanwhile"
    shop.gate_is_open = True
    running.result()
    assert wait_for_event("call.finished", outcome="unknown")["arguments"] == {"text": "x"}
    assert wait_for_event("call.finished", tool="get_when_open")["outcome"] == "ok"
    assert len(shop.calls) == 2


def test_a_ticket_that_was_claimed_without_a_reply_does_not_stay_running(center, shop, monkeypatch):
    host = center.host("ops1")
    ticket = get_ticket(host.call("shop_refund", order="1", amount=1))
    center.approve(ticket, "ops2")
    lose_the_reply(monkeypatch, tickets, "claim")
    assert get_refusal(host.resume(ticket)) == "log_unavailable"
    assert wait_for_event("call.finished", ticket=ticket)["outcome"] == "unknown"
    assert (Ticket.objects.get().state, shop.calls) == ("unknown", [])
