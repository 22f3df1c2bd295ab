"""This tests which earlier calls an approver sees beside a request."""

from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

from django.urls import reverse

from tests.support.center import list_events, make_browser, wait_for_event
from tests.support.hosts import get_ticket
from tests.support.waiting import wait_until


def test_an_approver_sees_the_calls_made_before_even_if_they_ended_later(center, shop):
    token = center.token("ops1")
    host = center.host(token=token)
    with ThreadPoolExecutor() as threads:
        slow = threads.submit(center.post, token, "tools/call", {"name": "shop_get_when_open"})
        wait_until(lambda: shop.calls)
        host.text("shop_echo", text="before")
        wait_for_event("call.finished")
        ticket = get_ticket(host.call("shop_refund", order="A", amount=1))
        host.text("shop_echo", text="after")
        shop.gate_is_open = True
        slow.result()
    wait_until(lambda: len(list_events("call.finished")) == 3)
    preceding = make_browser("ops2").get(reverse("admin:approval", args=[ticket])).context["preceding"]
    made = [(start["name"], datetime.fromisoformat(start["at"])) for start in list_events("call.started")[:2]]
    assert [(call["name"], call["at"]) for call in preceding] == made[::-1]
