"""Approvals as their readers need them."""

from typing import Any

import msgspec
from django.db.models import OuterRef, QuerySet, Subquery
from django.utils.timezone import now

from audit.models import Event
from mcpcenter.models import Approval, Ticket
from mcpcenter.policy.masking import Masker
from mcpcenter.policy.words import Json
from mcpcenter.queries.access import visible
from mcpcenter.queries.actor import Actor
from mcpcenter.queries.sessions import calls_before
from mcpcenter.queries.snapshot import Snapshot

SHOWN = 6


def with_details(approvals: QuerySet[Approval]) -> QuerySet[Approval]:
    related = approvals.select_related("ticket", "requester", "tool__server").prefetch_related("reviews")
    return related.defer("ticket__sealed_result").annotate(held_event=Subquery(_held_event(OuterRef("pk"))))


def _held_event(ticket_id: Any) -> QuerySet[Event, str]:
    return Event.objects.filter(ticket=ticket_id, kind="call.held").values_list("body", flat=True)[:1]


def _argument_fields(body: str | None) -> Json:
    record = msgspec.json.decode(body, type=Json) if body else {}
    return {key: record[key] for key in ("arguments", "arguments_cut") if key in record}


def held_arguments(ticket: Ticket) -> Json:
    """Return the fields in which the log has a held call's arguments. There are none once it has archived them."""
    return _argument_fields(next(iter(_held_event(ticket.pk)), None))


def pending(actor: Actor) -> QuerySet[Approval]:
    return visible(actor, Approval).filter(state=Approval.State.PENDING, decide_by__gt=now())


def shown_arguments(approval: Approval, policy: Snapshot) -> Json | str | None:
    """Return exactly what would run, but for the center's own secrets. After that, it is what the log still has."""
    if (ticket := approval.ticket) is None:
        return None
    if ticket.state in Ticket.WAITING:
        shown = policy.masker.value(ticket.arguments)
    elif hasattr(approval, "held_event"):
        shown = _argument_fields(approval.held_event).get("arguments")
    else:
        shown = held_arguments(ticket).get("arguments")
    own = policy.own.get(ticket.member_id)
    masked: Json | str | None = Masker(own.values.values()).value(shown) if own else shown
    return masked


def preceding_calls(ticket: Ticket) -> list[Json]:
    """Of the same session, newest first. Without their arguments, which an approver has no right to."""
    return [
        {
            "at": call.started_at,
            "outcome": call.outcome,
            "name": call.record.get("name"),
            "suspect": "suspect" in call.record,
        }
        for call in calls_before(ticket, SHOWN)
    ]


def earlier_decisions(approval: Approval, actor: Actor) -> list[Approval]:
    settled = visible(actor, Approval).filter(state__in=(Approval.State.APPROVED, Approval.State.REJECTED))
    alike = settled.filter(kind=approval.kind, tool=approval.tool_id, role=approval.role_id).exclude(pk=approval.pk)
    return list(with_details(alike).order_by("-created_at")[:SHOWN])
