import httpx2
import pytest
from django.utils.timezone import now

from mcpcenter.actions import tickets
from mcpcenter.models import Ticket
from tests.parts.center import event
from tests.parts.hosts import ERAS, INITIALIZE, refusal_of, text_of, ticket_of, withheld_for
from tests.parts.waiting import until


@pytest.fixture(autouse=True)
def short_wait(center, settings):
    settings.WAIT_SECONDS = 0.3


@pytest.mark.parametrize("era", ERAS)
def test_a_slow_call_answers_with_a_ticket_goes_on_and_runs_once_however_it_is_repeated(center, shop, era):
    host = center.host("dev", era)
    slow = host.call("shop_get_when_open")
    assert "still running" in text_of(slow)
    assert ticket_of(host.call("shop_get_when_open")) == ticket_of(host.resume(ticket_of(slow))) == ticket_of(slow)
    shop.gate_is_open = True
    until(lambda: Ticket.objects.get().state == "done")
    assert b"get_when_open done" not in bytes(Ticket.objects.get().sealed_result)
    assert refusal_of(center.host("ops1").resume(ticket_of(slow))) == "no_such_ticket"
    assert host.text("shop_get_when_open").endswith("]\nget_when_open done")
    assert text_of(host.resume(ticket_of(slow))) == "get_when_open done"
    assert len(shop.calls) == 1 and event("call.finished")["ticket"] == ticket_of(slow)
    host.text("shop_get_when_open")
    assert len(shop.calls) == 2


def test_a_stored_result_expires(center, shop):
    host = center.host("dev")
    ticket = ticket_of(host.call("shop_get_when_open"))
    shop.gate_is_open = True
    until(lambda: Ticket.objects.get().state == "done")
    Ticket.objects.update(due_at=now())
    tickets.expire(Ticket.objects.all())
    assert Ticket.objects.get().sealed_result is None
    assert withheld_for(host.resume(ticket)) == ("ok", "result_expired")


def test_a_token_can_wait_longer(center, shop):
    patient = center.host(token=center.token("dev", wait_seconds=60)).start("shop_get_when_open")
    until(lambda: shop.calls)
    assert ticket_of(center.host("ops1").call("shop_get_when_open"))
    shop.gate_is_open = True
    assert text_of(patient.result()) == "get_when_open done"


def test_a_host_that_hangs_up_finds_its_call_again(center, shop, settings):
    settings.WAIT_SECONDS = 60
    http = center.http(center.token("dev"))
    http.headers["Mcp-Session-Id"] = http.post("/mcp", json=INITIALIZE).headers["Mcp-Session-Id"]
    call = INITIALIZE | {"method": "tools/call", "params": {"name": "shop_get_when_open"}}
    with pytest.raises(httpx2.ReadTimeout):
        http.post("/mcp", json=call, timeout=0.5)
    until(Ticket.objects.exists)
    shop.gate_is_open = True
    assert "get_when_open done" in http.post("/mcp", json=call).text
    assert len(shop.calls) == 1
