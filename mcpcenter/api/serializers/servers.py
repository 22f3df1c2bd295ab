"""These serializers cover servers, and the request that imports them from a host's config."""

from typing import Any

from django.utils.translation import gettext_lazy as _
from rest_framework.fields import CharField, ChoiceField, DictField, SerializerMethodField

from mcpcenter.api.serializers.base import NamedRowField, RowSerializer, StrictSerializer
from mcpcenter.models import Server, User
from mcpcenter.models.servers import CONNECTION_FIELDS
from mcpcenter.policy.credentials.connection_settings import CHOOSABLE_VERDICTS
from mcpcenter.policy.types import Json
from mcpcenter.queries.auth.permissions import Verb, has_permission
from mcpcenter.queries.messages.server_errors import format_failure


class ServerSerializer(RowSerializer):
    """This is a registered server. Only its owner, auditors and administrators see how it is reached."""

    volatile_fields = ("grade", "problem")
    read_only_advice = {
        "grade": _("It is the highest grade among the server's tools. Grade those at /api/v1/tools/."),
        "problem": _("To ask the server again, use /api/v1/servers/NAME/discover/."),
    }

    owner = NamedRowField(User, "username", required=False, allow_null=True)
    grade = CharField(read_only=True, allow_null=True)
    problem = SerializerMethodField(help_text="Why the last discovery failed, if it did.")

    class Meta:
        model = Server
        fields = [
            *("id", "slug", "title", "description", "docs", "owner", "grade", "enabled"),
            *CONNECTION_FIELDS,
            *("problem", "revision"),
        ]

    def get_problem(self, server: Any) -> str | None:
        return format_failure(server.last_cause, server.last_detail) if server.last_cause else None

    def to_representation(self, instance: Server) -> Json:
        values = super().to_representation(instance)
        if has_permission(self.actor, Verb.INSPECT, instance):
            return values
        return {key: value for key, value in values.items() if key not in (*CONNECTION_FIELDS, "problem")}


class ImportSerializer(StrictSerializer):
    """This body holds a config file to import, and corrections to which of its values are secrets."""

    text = CharField(trim_whitespace=False, help_text="Any host's config file, or a server.json.")
    treat_as = DictField(
        child=DictField(child=ChoiceField([verdict.value for verdict in CHOOSABLE_VERDICTS])),
        default=dict,
        help_text="Verdicts to change, by the server's `name` and then by the value's `place`.",
    )
