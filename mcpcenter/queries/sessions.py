"""A session's calls, in the order in which they were made."""

from django.db.models import Q

from audit.models import Event
from mcpcenter.models import Call, Session, Ticket
from mcpcenter.queries import recorded
from mcpcenter.queries.access import visible
from mcpcenter.queries.actor import Actor

MOST_SHOWN = 200
EVENTS_LOOKED_BACK = 600


def place_of(call: Event) -> int:
    """Return the place in the log at which a call was made."""
    return call.closes or call.seq


def session_of(call: Event, actor: Actor) -> Session | None:
    key = Session.key_of(call.actor_id, call.token_id, call.session)
    around = visible(actor, Session).filter(key=key, first_place__lte=place_of(call), last_place__gte=place_of(call))
    return around.order_by("-id").first()


def timeline(session: Session, after: int) -> list[Event]:
    """Return a page of the session's calls that were made after a place, with what approvers did about them."""
    own = Call.objects.filter(actor_id=session.actor_id, token_id=session.token_id, session=session.session)
    ended = own.filter(seq__range=(max(session.pk, after + 1), session.last)).alias(place=recorded.PLACE)
    made = ended.filter(place__range=(max(session.first_place, after + 1), session.last_place))
    stored = recorded.read(Call.objects.filter(seq__in=made.order_by("place").values("seq")[:MOST_SHOWN]))
    calls = recorded.as_models(stored)
    held = [call.ticket for call in calls if call.kind == "call.held"]
    reviews = Event.objects.filter(ticket__in=held, kind="approval.reviewed")
    ranks = {call.record.seq: call.rank for call in stored}
    return sorted([*calls, *reviews], key=lambda event: ranks.get(event.seq) or recorded.rank_at(event.seq))


def calls_before(ticket: Ticket, most: int) -> list[Call]:
    """Return the calls that a held call's session made just before it, the last first, whenever they ended."""
    held = Event.objects.filter(ticket=ticket.pk, kind="call.held").values_list("seq", flat=True).first() or 0
    earlier = Event.objects.filter(actor_id=ticket.member_id, seq__lt=held).order_by("-seq")
    session = (ticket.token_id, ticket.record.get("session"))
    recent = earlier.values_list("seq", "token_id", "session")[:EVENTS_LOOKED_BACK]
    places = [seq for seq, *its_session in recent if tuple(its_session) == session]
    stored = recorded.read(Call.objects.filter(Q(seq__in=places) | Q(closes__in=places)))
    return recorded.as_models(sorted(stored, key=lambda call: -call.rank)[:most])
