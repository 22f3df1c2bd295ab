"""Events."""

from rest_framework import serializers

from audit.models import Event
from mcpcenter.policy.words import Json


class EventSerializer(serializers.ModelSerializer[Event]):
    """An event's whole record. Beside these fields it has those of its kind."""

    class Meta:
        model = Event
        fields = ["seq", "at", "kind", "actor", "hash"]

    def to_representation(self, instance: Event) -> Json:
        return {"id": instance.seq, "member": instance.actor, **instance.record, "hash": instance.hash}
