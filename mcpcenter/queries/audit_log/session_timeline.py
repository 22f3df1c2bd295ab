"""This module reads a session's calls in the order in which they were made."""

from django.db.models import Q

from audit.models import Event
from mcpcenter.models import Call, Session, Ticket
from mcpcenter.queries.audit_log import stored_calls
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.auth.visibility import select_visible

MAX_TIMELINE_CALLS = 200
MAX_LOOKBACK_EVENTS = 600


def get_call_place(call: Event) -> int:
    """Return the place in the log at which a call was made."""
    return call.closes or call.seq


def find_session(call: Event, actor: Actor) -> Session | None:
    """Return the session that a call belongs to, if the actor may see it."""
    key = Session.build_key(call.actor_id, call.token_id, call.session)
    place = get_call_place(call)
    sessions = select_visible(actor, Session).filter(key=key, first_place__lte=place, last_place__gte=place)
    return sessions.order_by("-id").first()


def load_timeline(session: Session, after: int) -> list[Event]:
    """Return a page of the session's calls that were made after a place, with what approvers did about them."""
    in_session = (
        Call.objects.filter(actor_id=session.actor_id, token_id=session.token_id, session=session.session)
        .filter(seq__range=(max(session.pk, after + 1), session.last))
        .alias(place=stored_calls.PLACE_EXPRESSION)
        .filter(place__range=(max(session.first_place, after + 1), session.last_place))
    )
    page_seqs = in_session.order_by("place").values("seq")[:MAX_TIMELINE_CALLS]
    stored = stored_calls.read_calls(Call.objects.filter(seq__in=page_seqs))
    calls = stored_calls.load_call_rows(stored)
    held_tickets = [call.ticket for call in calls if call.kind == "call.held"]
    reviews = Event.objects.filter(ticket__in=held_tickets, kind="approval.reviewed")
    ranks = {call.record.seq: call.rank for call in stored}
    return sorted([*calls, *reviews], key=lambda event: ranks.get(event.seq) or stored_calls.place_to_rank(event.seq))


def list_calls_before(ticket: Ticket, limit: int) -> list[Call]:
    """Return the calls that a held call's session made just before it, newest first, whenever they ended."""
    held_seq = Event.objects.filter(ticket=ticket.pk, kind="call.held").values_list("seq", flat=True).first() or 0
    earlier = Event.objects.filter(actor_id=ticket.member_id, seq__lt=held_seq).order_by("-seq")
    session = (ticket.token_id, ticket.record.get("session"))
    recent = earlier.values_list("seq", "token_id", "session")[:MAX_LOOKBACK_EVENTS]
    places = [seq for seq, *its_session in recent if tuple(its_session) == session]
    stored = stored_calls.read_calls(Call.objects.filter(Q(seq__in=places) | Q(closes__in=places)))
    return stored_calls.load_call_rows(sorted(stored, key=lambda call: -call.rank)[:limit])
