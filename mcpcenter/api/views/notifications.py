"""These views edit and test the notification channels, and list what was delivered to them."""

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from mcpcenter.api import filters
from mcpcenter.api.serializers.notifications import ChannelSerializer, DeliverySerializer
from mcpcenter.api.viewsets import EditViewSet, ReadViewSet
from mcpcenter.models import Channel, Delivery
from mcpcenter.notify import outbox_and_retries


class ChannelViewSet(EditViewSet):
    """A channel brings requests and alerts to a chat, a mailbox or a webhook."""

    model = Channel
    serializer_class = ChannelSerializer
    filterset_class = filters.ChannelFilter
    search_fields = ["name"]
    lookup_field = "name"
    lookup_value_regex = r"[\w.-]+"

    @extend_schema(request=None, responses=DeliverySerializer)
    @action(["post"], detail=True)
    def test(self, request: Request, name: str) -> Response:
        """Send a test message to the channel, and return its delivery."""
        delivery = outbox_and_retries.send_test_message(self.get_object(), by=self.actor)
        return Response(DeliverySerializer(delivery).data)


class DeliveryViewSet(ReadViewSet):
    """A delivery is one message to a channel. They are listed newest first."""

    model = Delivery
    serializer_class = DeliverySerializer
    filterset_class = filters.DeliveryFilter
    search_fields = ["channel__name", "occasion"]
    ordering = "-pk"

    def prefetch_details(self, rows: QuerySet[Delivery]) -> QuerySet[Delivery]:
        return rows.select_related("channel")
