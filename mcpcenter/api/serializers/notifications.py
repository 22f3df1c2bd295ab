"""These serializers cover notification channels, and the messages that were sent to them."""

from rest_framework import serializers
from rest_framework.fields import CharField

from mcpcenter.api.serializers.base import RowSerializer
from mcpcenter.models import Channel, Delivery


class ChannelSerializer(RowSerializer):
    """A channel is a chat, a mailbox or a webhook that receives requests and alerts."""

    class Meta:
        model = Channel
        fields = ["name", "kind", "url", "key", "proxy", "roles", "language", "alerts", "checkpoints", "revision"]


class DeliverySerializer(serializers.ModelSerializer[Delivery]):
    """A delivery is one message to a channel, with its state and any error."""

    channel = CharField(source="channel.name")

    class Meta:
        model = Delivery
        fields = ["id", "channel", "approval", "occasion", "state", "attempts", "problem", "created_at"]
