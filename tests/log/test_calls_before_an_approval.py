from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

from django.urls import reverse

from tests.parts.center import browser_of, event, events
from tests.parts.hosts import ticket_of
from tests.parts.waiting import until


def test_an_approver_sees_the_calls_made_before_even_if_they_ended_later(center, shop):
    token = center.token("ops1")
    host = center.host(token=token)
    with ThreadPoolExecutor() as threads:
        slow = threads.submit(center.post, token, "tools/call", {"name": "shop_get_when_open"})
        until(lambda: shop.calls)
        host.text("shop_echo", text="before")
        event("call.finished")
        ticket = ticket_of(host.call("shop_refund", order="A", amount=1))
        host.text("shop_echo", text="after")
        shop.gate_is_open = True
        slow.result()
    until(lambda: len(events("call.finished")) == 3)
    preceding = browser_of("ops2").get(reverse("admin:approval", args=[ticket])).context["preceding"]
    made = [(start["name"], datetime.fromisoformat(start["at"])) for start in events("call.started")[:2]]
    assert [(call["name"], call["at"]) for call in preceding] == made[::-1]
