"""These serializers cover secrets, and the credentials that need rotating. Neither ever shows a value."""

from rest_framework import serializers
from rest_framework.fields import CharField, SerializerMethodField

from mcpcenter.api.serializers.base import StrictSerializer
from mcpcenter.models import Exposure, Secret
from mcpcenter.queries.credentials.exposures import format_rotation_advice


class SecretSerializer(StrictSerializer, serializers.ModelSerializer[Secret]):
    """A secret has a stored `value`, which is never shown, or a `location` from which it is read."""

    name = CharField()
    value = CharField(write_only=True, required=False, trim_whitespace=False)

    class Meta:
        model = Secret
        fields = ["name", "source", "location", "value", "changed_at"]


class ExposureSerializer(serializers.ModelSerializer[Exposure]):
    """An exposure is a credential that was once stored in plain text, with advice on how to rotate it."""

    server = CharField(source="server_name")
    secret = CharField(source="secret_name", help_text="The stored secret that had this value, if any.")
    member = CharField(source="member_name", help_text="Whose own value it is. Empty for a shared one.")
    state = CharField(help_text="`open`, `rotated` or `dismissed`.")
    advice = SerializerMethodField()

    class Meta:
        model = Exposure
        fields = ["id", "server", "place", "secret", "member", "was_handed_out", "state", "advice"]

    def get_advice(self, exposure: Exposure) -> str:
        return format_rotation_advice(exposure)
