"""Finding what is to be told from the approvals themselves, and delivering it with retries."""

import re
from datetime import timedelta

from django.db.models import F
from django.utils import translation
from django.utils.timezone import now

from audit.log import log_transaction
from mcpcenter.models import Approval, Channel, Delivery
from mcpcenter.notify import webhook
from mcpcenter.notify.messages import build_message
from mcpcenter.policy.masks.masker import Masker
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.auth.permissions import Verb, require_permission
from mcpcenter.queries.auth.reviewers import get_approving_roles
from mcpcenter.queries.messages import format_failure
from mcpcenter.queries.policy_snapshot import snapshot
from mcpcenter.upstream.errors import ErrorCause

Told, State = Approval.Told, Delivery.State
LONGEST_BEFORE_REMINDER = timedelta(minutes=30)
RETRY_SECONDS = (30, 60, 120, 300, 900, 3600)
KEPT = timedelta(days=30)
BATCH_SIZE = 100


def _due(approval: Approval) -> Approval.Told:
    if approval.state != Approval.State.PENDING:
        return Told.VERDICT
    patience = min((approval.decide_by - approval.created_at) / 2, LONGEST_BEFORE_REMINDER)
    return Told.REMINDER if approval.told and now() >= approval.created_at + patience else Told.REQUEST


def queue_approval_notifications() -> None:
    untold = Approval.objects.filter(told__lt=Told.VERDICT).exclude(told=Told.REMINDER, state=Approval.State.PENDING)
    due = [(approval, told) for approval in untold.order_by("created_at") if (told := _due(approval)) > approval.told]
    if not due:
        return
    policy = snapshot.get_snapshot()
    with log_transaction():
        channels = list(Channel.objects.all())
        for approval, told in due[:BATCH_SIZE]:
            is_ours = Approval.objects.filter(pk=approval.pk, told=approval.told).update(told=told)
            if is_ours and approval.state != Approval.State.WITHDRAWN:
                roles = get_approving_roles(approval, policy)
                Delivery.objects.bulk_create(
                    Delivery(channel=channel, approval=approval, occasion=told.name.lower())
                    for channel in channels
                    if not channel.roles or roles.intersection(channel.roles)
                )


def send_due_deliveries() -> None:
    due = Delivery.objects.filter(due_at__lte=now())
    for channel in Channel.objects.filter(pk__in=due.values("channel")):
        for delivery in due.filter(channel=channel).order_by("pk")[:BATCH_SIZE]:
            if attempt_delivery(delivery):
                break  # A channel that hangs costs the others one wait, not one for each of its messages.


def send_test_message(channel: Channel, *, by: Actor) -> Delivery:
    require_permission(by, Verb.TEST, channel)
    delivery = Delivery.objects.create(channel=channel, occasion=Delivery.Occasion.TEST, due_at=None)
    attempt_delivery(delivery, retries=())
    delivery.refresh_from_db()
    return delivery


def delete_old_deliveries() -> None:
    Delivery.objects.filter(created_at__lt=now() - KEPT).delete()


def attempt_delivery(delivery: Delivery, retries: tuple[int, ...] = RETRY_SECONDS) -> str:
    """The next attempt is set first: that claims this one, and covers a crash in the middle of it."""
    row, is_last = Delivery.objects.filter(pk=delivery.pk), delivery.attempts >= len(retries)
    again = None if is_last else now() + timedelta(seconds=retries[delivery.attempts])
    if not row.filter(attempts=delivery.attempts, state=State.WAITING).update(attempts=F("attempts") + 1, due_at=again):
        return ""
    if delivery.approval and delivery.occasion != Delivery.Occasion.VERDICT and not delivery.approval.is_open:
        row.update(state=State.DROPPED, due_at=None)
        return ""
    with translation.override(delivery.channel.language):
        problem = _send(delivery)
    if problem:
        row.update(state=State.FAILED if is_last else State.WAITING, problem=problem)
    else:
        row.update(state=State.SENT, due_at=None, problem="")
    return problem


def _send(delivery: Delivery) -> str:
    channel = delivery.channel
    try:
        url, key, proxy = channel.revealed()
    except KeyError as missing:
        return format_failure(ErrorCause.MISSING_SECRET, missing.args[0])
    if channel.kind == "webhook":
        problem = webhook.send(delivery.uid.hex, url, key, proxy, build_message(delivery))
    else:
        from mcpcenter.notify import chats  # Apprise is slow to import, and many centers never need it.

        problem = chats.send(channel.kind, url, key, proxy, build_message(delivery))
    return Masker([url, key, *re.findall(r"[\w-]{16,}", url + " " + proxy)]).mask_text(problem).replace("\0", "")[:500]
