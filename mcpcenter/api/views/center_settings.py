"""The terms of approval, the emergency stop, and notifications."""

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from mcpcenter.api import filters
from mcpcenter.api.serializers import approvals as shapes
from mcpcenter.api.viewsets import Changeable, Editable, Readable, Triable
from mcpcenter.models import Channel, Controls, Delivery, GradeTerms
from mcpcenter.notify import outbox


class Grades(Triable, Changeable):
    model = GradeTerms
    serializer_class = shapes.TermsSerializer
    lookup_field = "grade"
    search_fields = ["grade"]
    lookup_value_regex = r"\w+"


class Center(Changeable):
    """`{"stopped": true}` is the emergency stop of the whole center."""

    model = Controls
    serializer_class = shapes.CenterSerializer

    def get_object(self) -> Controls:
        controls: Controls = self.get_queryset().get()
        return controls


class Channels(Editable):
    model = Channel
    serializer_class = shapes.ChannelSerializer
    filterset_class = filters.ChannelFilter
    search_fields = ["name"]
    lookup_field = "name"
    lookup_value_regex = r"[\w.-]+"

    @extend_schema(request=None, responses=shapes.DeliverySerializer)
    @action(["post"], detail=True)
    def test(self, request: Request, name: str) -> Response:
        return Response(shapes.DeliverySerializer(outbox.send_test_message(self.get_object(), by=self.actor)).data)


class Deliveries(Readable):
    model = Delivery
    serializer_class = shapes.DeliverySerializer
    filterset_class = filters.DeliveryFilter
    search_fields = ["channel__name", "occasion"]
    order = "-pk"

    def enrich(self, rows: QuerySet[Delivery]) -> QuerySet[Delivery]:
        return rows.select_related("channel")
