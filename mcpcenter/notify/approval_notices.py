"""This module decides when channels are told of a request, its reminder and its verdict, and queues those messages."""

from datetime import timedelta

from django.utils.timezone import now

from audit.log import log_transaction
from mcpcenter.actions.skip_failing_rows import run_for_each
from mcpcenter.models import Approval, Channel, Delivery
from mcpcenter.queries.auth.reviewers import get_approving_roles
from mcpcenter.queries.policy_snapshot import snapshot
from mcpcenter.queries.policy_snapshot.snapshot import CenterSnapshot

Told = Approval.Told
MAX_REMINDER_DELAY = timedelta(minutes=30)
BATCH_SIZE = 100


def _find_due_stage(approval: Approval) -> Approval.Told:
    """Return the latest of request, reminder and verdict that the channels should have been told of by now."""
    if approval.state != Approval.State.PENDING:
        return Told.VERDICT
    reminder_delay = min((approval.decide_by - approval.created_at) / 2, MAX_REMINDER_DELAY)
    return Told.REMINDER if approval.told and now() >= approval.created_at + reminder_delay else Told.REQUEST


def queue_approval_notifications() -> None:
    """Queue a delivery on each channel concerned for every request, reminder or verdict that is due."""
    untold = Approval.objects.filter(told__lt=Told.VERDICT).exclude(told=Told.REMINDER, state=Approval.State.PENDING)
    stages = [(approval, _find_due_stage(approval)) for approval in untold.order_by("created_at")]
    due = [(approval, stage) for approval, stage in stages if stage > approval.told]
    if not due:
        return
    policy = snapshot.get_snapshot()
    run_for_each(due[:BATCH_SIZE], lambda item: _queue_for_approval(*item, policy))


def _queue_for_approval(approval: Approval, stage: Approval.Told, policy: CenterSnapshot) -> None:
    # Changes rewrite and delete approvals and channels under the log's lock, so this must not come between them.
    with log_transaction():
        is_claimed = Approval.objects.filter(pk=approval.pk, told=approval.told).update(told=stage)
        if is_claimed and approval.state != Approval.State.WITHDRAWN:
            roles = get_approving_roles(approval, policy)
            Delivery.objects.bulk_create(
                Delivery(channel=channel, approval=approval, occasion=stage.name.lower())
                for channel in Channel.objects.all()
                if not channel.roles or roles.intersection(channel.roles)
            )
