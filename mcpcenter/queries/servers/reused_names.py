"""This module tells a server's own events from those of a deleted server that had its name.

Events name a server by its name alone. A server's history therefore begins at its own `server.added` event.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from django.db.models import CharField, Exists, OuterRef, Q, QuerySet, Subquery, Value
from django.db.models.functions import Cast, Concat

from audit.models import Event
from mcpcenter.models import Call, Server

# Repeats of a refusal are counted for a minute, and recorded after it.
REPEATS_RECORDED_WITHIN = timedelta(minutes=5)


@dataclass(frozen=True, slots=True)
class ReusedName:
    """This is a server's name under which the log has older events, with the event that added today's server."""

    slug: str
    added_seq: int
    added_at: datetime

    @property
    def deleted_server_events(self) -> Q:
        """Return a filter for the deleted server's events, including later ones about calls made to it."""
        began_earlier = Q(seq__lt=self.added_seq) | Q(closes__lt=self.added_seq)
        earlier_with_ticket = Event.objects.filter(began_earlier, ticket=OuterRef("ticket"))
        earlier_with_subject = Event.objects.filter(subject=OuterRef("subject"), seq__lt=self.added_seq)
        first_refusal = Event.objects.filter(server=self.slug, seq__lt=self.added_seq, trace_id=OuterRef("trace_id"))
        is_repeat = Q(kind="call.refused", at__lt=self.added_at + REPEATS_RECORDED_WITHIN, body__contains='"repeats":')
        return Q(server=self.slug) & (
            began_earlier
            | (Q(ticket__isnull=False) & Q(Exists(earlier_with_ticket)))
            | (Q(subject__startswith="approval:") & Q(Exists(earlier_with_subject)))
            | (is_repeat & Q(Exists(first_refusal)))
        )


def list_reused_names(servers: QuerySet[Server]) -> list[ReusedName]:
    """Return the names of those of the servers under which a deleted server has events in the log."""
    subject = Concat(Value("server:"), Cast(OuterRef("pk"), CharField()))
    added = Event.objects.filter(subject=subject, kind="server.added").order_by("-seq")
    dated: Any = servers.annotate(
        added_seq=Subquery(added.values("seq")[:1]), added_at=Subquery(added.values("at")[:1])
    )
    reused = dated.filter(Exists(Event.objects.filter(server=OuterRef("slug"), seq__lt=OuterRef("added_seq"))))
    return [ReusedName(*row) for row in reused.values_list("slug", "added_seq", "added_at")]


def build_server_events_filter(servers: QuerySet[Server]) -> Q:
    """Return a filter for the events of these servers, without those of deleted servers that had their names."""
    slugs = list(servers.values_list("slug", flat=True))
    if not slugs:
        return Q(server__in=[])
    # Once a call's start is archived, nothing tells which server it went to.
    condition = Q(server__in=slugs) & ~Q(closes__lt=Event.find_oldest_seq() or 0)
    for name in list_reused_names(servers):
        condition &= ~name.deleted_server_events
    return condition


def is_server_event(event: Event, servers: QuerySet[Server]) -> bool:
    """Return whether the event is about one of these servers, and not about a deleted one of the same name."""
    named = servers.filter(slug=event.server or "")
    return Event.objects.filter(build_server_events_filter(named), seq=event.seq).exists()


def find_deleted_server_calls(after: int, last: int) -> set[int]:
    """Return the numbers of the calls in a range of the log that went to a server whose name another has now."""
    calls = Call.objects.filter(seq__range=(after + 1, last))
    return {
        seq
        for name in list_reused_names(Server.objects.filter(slug__in=calls.values("server")))
        for seq in calls.filter(name.deleted_server_events).values_list("seq", flat=True)
    }
