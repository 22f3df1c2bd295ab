"""Renews and releases the leases of processes, by which a call whose process has died still gets its closing event."""

from datetime import timedelta

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db.models import Exists, OuterRef, QuerySet
from django.utils.timezone import now
from django.utils.translation import gettext as _

from audit.chain import STAMPED_FIELDS
from audit.log import Entry, log_transaction
from audit.models import Event, Head
from mcpcenter.actions.calls import skill_runs, tickets
from mcpcenter.models import Lease, Run, Ticket
from mcpcenter.policy.types import Outcome


def _select_open_calls(lease: Lease) -> QuerySet[Event]:
    started = Event.objects.filter(seq__gte=lease.floor, lease=lease.pk).order_by("seq")
    return started.exclude(Exists(Event.objects.filter(closes=OuterRef("seq"))))


def renew(lease: Lease) -> None:
    """Store or extend a lease, and note from which event on its calls may still be open."""
    next_seq = Head.objects.get().seq + 1
    oldest = None if lease.floor is None else _select_open_calls(lease).values_list("seq", flat=True).first()
    lease.floor = oldest or next_seq
    lease.expires_at = now() + timedelta(seconds=settings.LEASE_SECONDS)
    with log_transaction():
        lease.save()


def release(lease: Lease) -> None:
    """Close whatever the lease's process left open, as `unknown`."""
    with log_transaction() as log:
        for event in _select_open_calls(lease):
            fields = {key: value for key, value in event.record.items() if key not in (*STAMPED_FIELDS, "lease")}
            log.append(Entry("call.finished", fields | {"closes": event.seq, "outcome": Outcome.UNKNOWN}))
        for ticket in Ticket.objects.filter(lease=lease.pk, state=Ticket.State.RUNNING):
            tickets.finish(ticket, Outcome.UNKNOWN)
        skill_runs.release(Run.objects.filter(lease=lease.pk))
        Lease.objects.filter(pk=lease.pk).delete()


def require_no_running_process() -> None:
    """Raise `ValidationError` if a process on any machine still serves calls."""
    if Lease.objects.filter(expires_at__gt=now()).exists():
        raise ValidationError(_("Stop `serve` and the workers on every machine first."))


def release_expired() -> None:
    """Release the leases that their processes have stopped renewing."""
    for lease in Lease.objects.filter(expires_at__lt=now()):
        release(lease)
