"""This module sends the queued deliveries, with retries."""

from datetime import timedelta

from django.db.models import F
from django.utils import translation
from django.utils.timezone import now

from mcpcenter.models import Channel, Delivery
from mcpcenter.notify.send_once import send_delivery
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.auth.permissions import Verb, require_permission

State = Delivery.State
RETRY_SECONDS = (30, 60, 120, 300, 900, 3600)
DELIVERY_RETENTION = timedelta(days=30)
BATCH_SIZE = 100


def list_channel_ids_with_due_deliveries() -> list[int]:
    return list(Delivery.objects.filter(due_at__lte=now()).order_by().values_list("channel", flat=True).distinct())


def send_due_deliveries(channel_id: int) -> None:
    """Attempt a channel's due deliveries in order, and stop at the first that fails."""
    for delivery in Delivery.objects.filter(due_at__lte=now(), channel=channel_id).order_by("pk")[:BATCH_SIZE]:
        if attempt_delivery(delivery):
            break


def send_test_message(channel: Channel, *, by: Actor) -> Delivery:
    """Send a test message at once, with no retry, and return its delivery."""
    require_permission(by, Verb.TEST, channel)
    delivery = Delivery.objects.create(channel=channel, occasion=Delivery.Occasion.TEST, due_at=None)
    attempt_delivery(delivery, retries=())
    delivery.refresh_from_db()
    return delivery


def delete_old_deliveries() -> None:
    Delivery.objects.filter(created_at__lt=now() - DELIVERY_RETENTION).delete()


def attempt_delivery(delivery: Delivery, retries: tuple[int, ...] = RETRY_SECONDS) -> str:
    """Try to send one delivery, and store the outcome. Return what went wrong, or "" if nothing did.

    The next attempt is scheduled first: that claims this one, and covers a crash in the middle of it.
    """
    row = Delivery.objects.filter(pk=delivery.pk)
    is_last = delivery.attempts >= len(retries)
    retry_at = None if is_last else now() + timedelta(seconds=retries[delivery.attempts])
    unclaimed = row.filter(attempts=delivery.attempts, state=State.WAITING)
    if not unclaimed.update(attempts=F("attempts") + 1, due_at=retry_at):
        return ""
    if delivery.approval and delivery.occasion != Delivery.Occasion.VERDICT and not delivery.approval.is_open:
        row.update(state=State.DROPPED, due_at=None)
        return ""
    with translation.override(delivery.channel.language):
        error = send_delivery(delivery)
    if error:
        row.update(state=State.FAILED if is_last else State.WAITING, problem=error)
    else:
        row.update(state=State.SENT, due_at=None, problem="")
    return error
