import threading
from collections import Counter
from contextlib import contextmanager, suppress
from itertools import count

import httpx2
from django.db import connection

from audit.models import Event
from mcpcenter.actions import leases
from mcpcenter.models import Lease
from tests.parts.center import event, events
from tests.parts.hosts import envelope, refusal_of
from tests.parts.waiting import until


@contextmanager
def log_unwritable():
    with connection.cursor() as cursor:
        cursor.execute("ALTER TABLE audit_event RENAME TO audit_away")
        try:
            yield
        finally:
            cursor.execute("ALTER TABLE audit_away RENAME TO audit_event")


def test_a_call_is_on_record_before_the_server_hears_of_it(center, shop):
    running = center.host("dev").start("shop_get_when_open")
    until(lambda: shop.calls)
    assert len(events("call.started")) == 1 and not events("call.finished")
    shop.gate_is_open = True
    running.result()
    assert event("call.finished")["closes"] == event("call.started")["seq"]


def test_no_call_runs_while_the_log_cannot_be_written(center, shop):
    host = center.host("ops1")
    running = host.start("shop_get_when_open")
    until(lambda: shop.calls)
    with log_unwritable():
        shop.gate_is_open = True
        running.result()
        assert refusal_of(host.call("shop_echo", text="x")) == "log_unavailable"
        assert refusal_of(host.call("shop_refund", order="1", amount=1)) == "log_unavailable"
    assert len(shop.calls) == 1
    assert event("call.finished")["outcome"] == "ok"
    assert host.text("shop_echo", text="again") == "again"


def test_calls_stop_at_the_free_space_reserve_and_changes_go_on(center, shop, settings):
    settings.RESERVE_BYTES = 1 << 60
    assert refusal_of(center.host("dev").call("shop_echo", text="x")) == "log_unavailable"
    assert center.api("admin").patch("/users/dev/", json={"is_active": False}).status_code == 200
    assert shop.calls == []


def test_a_call_that_was_given_up_for_dead_is_not_closed_twice(center, shop):
    host = center.host("dev")
    running = host.start("shop_get_when_open")
    until(lambda: shop.calls)
    leases.release(Lease.objects.get())
    shop.gate_is_open = True
    running.result()
    host.text("shop_echo", text="in the same batch, perhaps")
    event("call.finished", tool="echo")
    assert list(Event.objects.filter(tool="get_when_open").exclude(closes=None).values_list("outcome")) == [
        ("unknown",)
    ]


def test_after_kill_9_under_load_every_call_that_ran_is_recorded_and_closed_once(installed, shop):
    installed.env["MCPCENTER_LEASE_SECONDS"] = "2"
    installed.apply(shop.policy())
    token, serials = installed.token("dev"), count()

    def keep_calling(http, tool):
        with suppress(httpx2.TransportError):
            for _ in range(5000):
                body, headers = envelope("tools/call", {"name": tool, "arguments": {"text": str(next(serials))}})
                http.post("/mcp", json=body, headers=headers)

    for _ in range(2):
        serving, before = installed.serve(), len(shop.calls)
        tools = ["shop_get_when_open"] * 2 + ["shop_echo"] * 14
        callers = [threading.Thread(target=keep_calling, args=[installed.http(token), tool]) for tool in tools]
        for caller in callers:
            caller.start()
        until(lambda before=before: len(shop.calls) > before + 150)
        serving.process.kill()
        for caller in callers:
            caller.join()

    installed.serve()
    api = installed.api("auditor")

    def recorded(kind):
        pages = [api.get("/events/", params={"kind": kind, "limit": 1000}).json()]
        while pages[-1]["next"]:
            pages.append(api.get(pages[-1]["next"]).json())
        return [row for page in pages for row in page["results"]]

    started = recorded("call.started")
    until(lambda: len(recorded("call.finished")) >= len(started))
    finished = recorded("call.finished")
    ran = Counter(call["arguments"]["text"] for call in shop.calls)
    assert set(ran.values()) == {1}
    assert set(ran) <= {row["arguments"]["text"] for row in started}
    assert sorted(row["closes"] for row in finished) == sorted(row["seq"] for row in started)
    assert {row["outcome"] for row in finished if row["tool"] == "get_when_open"} == {"unknown"}
    assert "intact" in installed.output("verify_audit")
