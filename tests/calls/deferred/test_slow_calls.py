"""Calls that outlast their caller's wait."""

from contextlib import closing
from http.client import HTTPConnection

import pytest
from django.utils.timezone import now

from mcpcenter.actions.calls import tickets
from mcpcenter.models import Ticket
from tests.support.center import wait_for_event
from tests.support.hosts import INITIALIZE, PROTOCOL_VERSIONS, get_refusal, get_text, get_ticket, get_withheld_outcome
from tests.support.waiting import wait_until


@pytest.fixture(autouse=True)
def short_wait(center, settings):
    settings.WAIT_SECONDS = 0.3


@pytest.mark.parametrize("version", PROTOCOL_VERSIONS)
def test_a_slow_call_answers_with_a_ticket_goes_on_and_runs_once_however_it_is_repeated(
    center, shop, settings, version
):
    host = center.host("dev", version)
    slow = host.call("shop_get_when_open")
    assert "still running" in get_text(slow)
    assert get_ticket(host.call("shop_get_when_open")) == get_ticket(host.resume(get_ticket(slow))) == get_ticket(slow)
    shop.gate_is_open = True
    settings.WAIT_SECONDS = 10
    wait_until(lambda: Ticket.objects.get().state == "done")
    assert b"get_when_open done" not in bytes(Ticket.objects.get().sealed_result)
    assert get_refusal(center.host("ops1").resume(get_ticket(slow))) == "no_such_ticket"
    assert host.text("shop_get_when_open").endswith("]\nget_when_open done")
    assert get_text(host.resume(get_ticket(slow))) == "get_when_open done"
    assert len(shop.calls) == 1 and wait_for_event("call.finished")["ticket"] == get_ticket(slow)
    host.text("shop_get_when_open")
    assert len(shop.calls) == 2


def test_a_stored_result_expires(center, shop):
    host = center.host("dev")
    ticket = get_ticket(host.call("shop_get_when_open"))
    shop.gate_is_open = True
    wait_until(lambda: Ticket.objects.get().state == "done")
    Ticket.objects.update(due_at=now())
    tickets.expire(Ticket.objects.all())
    assert Ticket.objects.get().sealed_result is None
    assert get_withheld_outcome(host.resume(ticket)) == ("ok", "result_expired")


def test_a_token_can_wait_longer(center, shop):
    patient = center.host(token=center.token("dev", wait_seconds=60)).start("shop_get_when_open")
    wait_until(lambda: shop.calls)
    assert get_ticket(center.host("ops1").call("shop_get_when_open"))
    shop.gate_is_open = True
    assert get_text(patient.result()) == "get_when_open done"


def test_a_host_that_hangs_up_finds_its_call_again(center, shop, settings):
    settings.WAIT_SECONDS = 60
    http = center.http(center.token("dev"))
    http.headers["Mcp-Session-Id"] = http.post("/mcp", json=INITIALIZE).headers["Mcp-Session-Id"]
    call = INITIALIZE | {"method": "tools/call", "params": {"name": "shop_get_when_open"}}
    request = http.build_request("POST", "/mcp", json=call)
    with closing(HTTPConnection(request.url.host, request.url.port)) as connection:
        connection.request("POST", "/mcp", request.content, dict(request.headers))
        wait_until(lambda: shop.calls)
    wait_until(Ticket.objects.exists)
    shop.gate_is_open = True
    assert "get_when_open done" in http.post("/mcp", json=call).text
    assert len(shop.calls) == 1
