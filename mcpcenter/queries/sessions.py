"""A session's timeline."""

from django.db.models import QuerySet

from audit.models import Event
from mcpcenter.models import Session
from mcpcenter.queries.access import visible
from mcpcenter.queries.actor import Actor

MOST_SHOWN = 200


def session_of(call: Event, actor: Actor) -> Session | None:
    key = Session.key_of(call.actor_id, call.token_id, call.session)
    return visible(actor, Session).filter(key=key, id__lte=call.seq, last__gte=call.seq).order_by("-id").first()


def timeline(session: Session, after: int) -> list[Event]:
    """Its calls, with what approvers did about them."""
    own: QuerySet[Event] = Event.objects.filter(
        actor_id=session.actor_id, seq__range=(max(session.pk, after + 1), session.last)
    )
    ours = own.filter(token_id=session.token_id, session=session.session).exclude(outcome=None)
    calls = list(ours.order_by("seq")[:MOST_SHOWN])
    held = [call.ticket for call in calls if call.kind == "call.held"]
    return sorted(
        [*calls, *Event.objects.filter(ticket__in=held, kind="approval.reviewed")], key=lambda event: event.seq
    )
