"""The audit log, which can only be read."""

from django_filters import rest_framework as filters

from audit.models import Event
from mcpcenter.api.base import Readable
from mcpcenter.api.shapes import log as shapes
from mcpcenter.models import Call


class EventFilter(filters.FilterSet):
    member = filters.CharFilter("actor")
    since = filters.IsoDateTimeFilter("at", "gte")
    until = filters.IsoDateTimeFilter("at", "lt")

    class Meta:
        model = Event
        fields = ["kind", "subject", "server", "tool", "grade", "outcome", "host", "session", "trace_id", "ticket"]


class CallFilter(EventFilter):
    class Meta(EventFilter.Meta):
        model = Call


class Events(Readable):
    model = Event
    serializer_class = shapes.EventSerializer
    filterset_class = EventFilter
    search_fields = ["body"]
    order = "-seq"


class Calls(Events):
    """One line for each call that finished, was refused or was held."""

    model = Call
    filterset_class = CallFilter
