"""Approvals as their readers need them."""

from django.db.models import QuerySet
from django.utils.timezone import now

from mcpcenter.models import Approval, Ticket
from mcpcenter.policy.words import Json
from mcpcenter.queries.access import visible
from mcpcenter.queries.actor import Actor
from mcpcenter.queries.snapshot import Snapshot


def with_details(approvals: QuerySet[Approval]) -> QuerySet[Approval]:
    return approvals.select_related("ticket", "requester").defer("ticket__sealed_result").prefetch_related("reviews")


def pending(actor: Actor) -> QuerySet[Approval]:
    return visible(actor, Approval).filter(state=Approval.State.PENDING, decide_by__gt=now())


def shown_arguments(ticket: Ticket, policy: Snapshot) -> Json | None:
    """Exactly what would run, but for the center's own secrets. Once the call has ended, what the log kept."""
    exact = ticket.arguments if ticket.state in Ticket.WAITING else None
    shown = ticket.record["arguments"] if exact is None else policy.masker.value(exact)
    return shown if isinstance(shown, dict) else None
