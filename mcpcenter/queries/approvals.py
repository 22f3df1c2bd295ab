"""Approvals as their readers need them."""

from typing import Any

import msgspec
from django.db.models import OuterRef, QuerySet, Subquery
from django.utils.timezone import now

from audit.models import Event
from mcpcenter.models import Approval, Ticket
from mcpcenter.policy.masks.masker import Masker
from mcpcenter.policy.types import Json
from mcpcenter.queries.audit_log.session_timeline import list_calls_before
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.auth.visibility import select_visible
from mcpcenter.queries.policy_snapshot.snapshot import CenterSnapshot

MAX_RELATED_ITEMS = 6


def prefetch_approval_details(approvals: QuerySet[Approval]) -> QuerySet[Approval]:
    related = approvals.select_related("ticket", "requester", "tool__server").prefetch_related("reviews")
    return related.defer("ticket__sealed_result").annotate(held_event=Subquery(_held_event(OuterRef("pk"))))


def _held_event(ticket_id: Any) -> QuerySet[Event, str]:
    return Event.objects.filter(ticket=ticket_id, kind="call.held").values_list("body", flat=True)[:1]


def _argument_fields(body: str | None) -> Json:
    record = msgspec.json.decode(body, type=Json) if body else {}
    return {key: record[key] for key in ("arguments", "arguments_cut") if key in record}


def load_held_arguments(ticket: Ticket) -> Json:
    """Return the fields in which the log has a held call's arguments. There are none once it has archived them."""
    return _argument_fields(next(iter(_held_event(ticket.pk)), None))


def select_pending_approvals(actor: Actor) -> QuerySet[Approval]:
    return select_visible(actor, Approval).filter(state=Approval.State.PENDING, decide_by__gt=now())


def get_display_arguments(approval: Approval, policy: CenterSnapshot) -> Json | str | None:
    """Return exactly what would run, but for the center's own secrets. After that, it is what the log still has."""
    if (ticket := approval.ticket) is None:
        return None
    if ticket.state in Ticket.WAITING:
        shown = policy.masker.mask_value(ticket.arguments)
    elif hasattr(approval, "held_event"):
        shown = _argument_fields(approval.held_event).get("arguments")
    else:
        shown = load_held_arguments(ticket).get("arguments")
    own = policy.member_credentials.get(ticket.member_id)
    masked: Json | str | None = Masker(own.values.values()).mask_value(shown) if own else shown
    return masked


def list_preceding_calls(ticket: Ticket) -> list[Json]:
    """Of the same session, newest first. Without their arguments, which an approver has no right to."""
    return [
        {
            "at": call.started_at,
            "outcome": call.outcome,
            "name": call.record.get("name"),
            "suspect": "suspect" in call.record,
        }
        for call in list_calls_before(ticket, MAX_RELATED_ITEMS)
    ]


def list_earlier_decisions(approval: Approval, actor: Actor) -> list[Approval]:
    settled = select_visible(actor, Approval).filter(state__in=(Approval.State.APPROVED, Approval.State.REJECTED))
    alike = settled.filter(kind=approval.kind, tool=approval.tool_id, role=approval.role_id).exclude(pk=approval.pk)
    return list(prefetch_approval_details(alike).order_by("-created_at")[:MAX_RELATED_ITEMS])
