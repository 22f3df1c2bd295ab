"""What tickets keep, and for how long."""

import json
from datetime import timedelta

from django.utils.timezone import now

from audit.models import Event
from audit.retention import archive_before
from mcpcenter.actions.calls import tickets
from mcpcenter.models import Ticket
from tests.support.center import make_browser, wait_for_event
from tests.support.hosts import get_text, get_ticket, get_withheld_outcome
from tests.support.released_samples import unpack_released_sample
from tests.support.waiting import wait_until


def test_a_ticket_s_arguments_go_when_the_log_s_do(center):
    host = center.host("ops1")
    ticket = get_ticket(host.call("shop_refund", order="客户-4711", amount=1))
    center.api("ops2").post(f"/approvals/{ticket}/reject/").raise_for_status()
    assert "4711" not in Ticket.objects.get().record_text
    assert wait_for_event("call.refused")["arguments"]["order"] == "客户-4711"
    assert center.api("ops2").get(f"/approvals/{ticket}/").json()["arguments"]["order"] == "客户-4711"

    Ticket.objects.update(due_at=now())
    tickets.expire(Ticket.objects.all())
    api = center.api("ops2")
    archive_before(now(), below_seq=Event.objects.latest("seq").seq)
    assert api.get("/approvals/").json()["results"][0]["arguments"] is None
    page = make_browser("ops2").get(f"/approvals/{ticket}/").text
    assert "客户" not in page and "archive" in page


def test_slow_calls_count_towards_the_cap_on_stored_results(center, shop, settings, monkeypatch):
    monkeypatch.setattr(tickets, "MAX_STORED_RESULTS", 2)
    settings.WAIT_SECONDS = 0.05
    host = center.host("ops1")
    issued = []
    for number in range(3):
        shop.is_stalling = True
        issued.append(get_ticket(host.call("shop_add_note", text=str(number))))
        shop.is_stalling = False
        wait_until(lambda: not Ticket.objects.filter(state="running").exists())
    assert Ticket.objects.exclude(sealed_result=None).count() == 2
    assert get_withheld_outcome(host.resume(issued[0])) == ("ok", "result_expired")
    assert get_text(host.resume(issued[1])) == "add_note done"

    Ticket.objects.update(due_at=now(), created_at=now() - timedelta(days=2))
    tickets.expire(Ticket.objects.all())
    tickets.delete_old()
    assert not Ticket.objects.exists()


def test_the_upgrade_takes_the_arguments_out_of_stored_tickets(installed):
    with unpack_released_sample(installed) as database:
        assert "退款" in database.execute("SELECT record_text FROM mcpcenter_ticket").fetchone()[0]
    code = "from mcpcenter.models import Ticket; print(Ticket.objects.get().record_text)"
    installed.output("export")
    record = json.loads(installed.output("shell", "-v", "0", "-c", code))
    assert "arguments" not in record and record["name"] == "shop_refund"
