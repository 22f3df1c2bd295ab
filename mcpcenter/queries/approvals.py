"""Approvals as their readers need them."""

from django.db.models import QuerySet
from django.utils.timezone import now

from audit.models import Event
from mcpcenter.models import Approval, Call, Ticket
from mcpcenter.policy.masking import Masker
from mcpcenter.policy.words import Json
from mcpcenter.queries.access import visible
from mcpcenter.queries.actor import Actor
from mcpcenter.queries.snapshot import Snapshot

LOOKED_BACK, SHOWN = 300, 6


def with_details(approvals: QuerySet[Approval]) -> QuerySet[Approval]:
    related = approvals.select_related("ticket", "requester", "tool__server").prefetch_related("reviews")
    return related.defer("ticket__sealed_result")


def pending(actor: Actor) -> QuerySet[Approval]:
    return visible(actor, Approval).filter(state=Approval.State.PENDING, decide_by__gt=now())


def shown_arguments(ticket: Ticket, policy: Snapshot) -> Json | str:
    """Exactly what would run, but for the center's own secrets. Once the call has ended, what the log kept."""
    exact = ticket.arguments if ticket.state in Ticket.WAITING else None
    shown: Json | str = ticket.record["arguments"] if exact is None else policy.masker.value(exact)
    own = policy.own.get(ticket.member_id)
    masked: Json | str = Masker(own.values.values()).value(shown) if own else shown
    return masked


def preceding_calls(ticket: Ticket) -> list[Json]:
    """Of the same session, newest first. Without their arguments, which an approver has no right to."""
    held = Event.objects.filter(ticket=ticket.pk, kind="call.held").values_list("seq", flat=True).first() or 0
    before = Call.objects.filter(actor_id=ticket.member_id, seq__lt=held).order_by("-seq")[:LOOKED_BACK]
    same = [call for call in before if (call.token_id, call.session) == (ticket.token_id, ticket.record.get("session"))]
    return [
        {"at": call.at, "outcome": call.outcome, "name": call.record.get("name"), "suspect": "suspect" in call.record}
        for call in same[:SHOWN]
    ]


def earlier_decisions(approval: Approval, actor: Actor) -> list[Approval]:
    settled = visible(actor, Approval).filter(state__in=(Approval.State.APPROVED, Approval.State.REJECTED))
    alike = settled.filter(kind=approval.kind, tool=approval.tool_id, role=approval.role_id).exclude(pk=approval.pk)
    return list(with_details(alike).order_by("-created_at")[:SHOWN])
