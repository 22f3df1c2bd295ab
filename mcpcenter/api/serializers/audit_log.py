"""These serializers format the audit log's events."""

from typing import Any

import msgspec
from rest_framework import serializers

from audit.models import Event
from mcpcenter.models import Call
from mcpcenter.policy.types import Json


class EventSerializer(serializers.ModelSerializer[Event]):
    """This is an event's whole record. Beside these fields it has those of its kind."""

    class Meta:
        model = Event
        fields = ["seq", "at", "kind", "actor", "hash"]

    def to_representation(self, instance: Event) -> Json:
        return {"id": instance.seq, "member": instance.actor, **instance.record, "hash": instance.hash}


class CallSerializer(EventSerializer):
    """This is the record of the event that ended a call. `at` and `seq` are that event's."""

    started_at = serializers.DateTimeField(read_only=True, help_text="When the call was made.")

    class Meta:
        model = Call
        fields = [*EventSerializer.Meta.fields, "started_at"]

    def to_representation(self, instance: Any) -> Json:
        # It is written like `at`, in UTC, and not in the reader's time zone.
        return super().to_representation(instance) | {"started_at": msgspec.to_builtins(instance.started_at)}
