"""This module loads approval requests, with the context that an approver sees beside them."""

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
    """Return the requests with all that is needed to show them, so that a list makes no query for each one."""
    related = approvals.select_related("ticket", "requester", "tool__server").prefetch_related("reviews")
    held_event = Subquery(_select_held_event_body(OuterRef("pk")))
    return related.defer("ticket__sealed_result").annotate(held_event=held_event)


def _select_held_event_body(ticket_id: Any) -> QuerySet[Event, str]:
    return Event.objects.filter(ticket=ticket_id, kind="call.held").values_list("body", flat=True)[:1]


def _extract_argument_fields(body: str | None) -> Json:
    record = msgspec.json.decode(body, type=Json) if body else {}
    return {key: record[key] for key in ("arguments", "arguments_cut") if key in record}


def load_held_arguments(ticket: Ticket) -> Json:
    """Return the event fields that hold a held call's arguments. There are none once the event is archived."""
    body = next(iter(_select_held_event_body(ticket.pk)), None)
    return _extract_argument_fields(body)


def select_pending_approvals(actor: Actor) -> QuerySet[Approval]:
    """Return the requests that the actor may see and that can still be decided."""
    return select_visible(actor, Approval).filter(state=Approval.State.PENDING, decide_by__gt=now())


def get_display_arguments(approval: Approval, policy: CenterSnapshot) -> Json | str | None:
    """Return the arguments of a held call for showing to an approver, with stored secrets masked.

    While the call waits, they are exactly what would run. After that, they are what the log still has.
    """
    ticket = approval.ticket
    if ticket is None:
        return None
    if ticket.state in Ticket.WAITING:
        shown = policy.masker.mask_value(ticket.arguments)
    elif hasattr(approval, "held_event"):
        shown = _extract_argument_fields(approval.held_event).get("arguments")
    else:
        shown = load_held_arguments(ticket).get("arguments")
    credentials = policy.member_credentials.get(ticket.member_id)
    masked: Json | str | None = Masker(credentials.values.values()).mask_value(shown) if credentials else shown
    return masked


def list_preceding_calls(ticket: Ticket) -> list[Json]:
    """Summarize the calls that the same session made just before a held call, newest first.

    Their arguments are left out, because an approver has no right to see them.
    """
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
    """Return the latest approved or rejected requests for the same tool or role that the actor may see."""
    decided = select_visible(actor, Approval).filter(state__in=(Approval.State.APPROVED, Approval.State.REJECTED))
    similar = decided.filter(kind=approval.kind, tool=approval.tool_id, role=approval.role_id).exclude(pk=approval.pk)
    return list(prefetch_approval_details(similar).order_by("-created_at")[:MAX_RELATED_ITEMS])
