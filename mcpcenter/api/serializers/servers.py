"""Servers, tools and secrets."""

from typing import Any

from django.utils.translation import gettext_lazy as _
from rest_framework import serializers
from rest_framework.fields import CharField, ChoiceField, SerializerMethodField

from mcpcenter.api.authentication import get_actor
from mcpcenter.api.serializers.base import NamedRowField, RowSerializer, StrictSerializer
from mcpcenter.models import (
    Secret,
    Server,
    Tool,
    User,
)
from mcpcenter.models.base import GRADES
from mcpcenter.models.servers import CONNECTION_FIELDS
from mcpcenter.policy.review.cautions import find_definition_cautions
from mcpcenter.policy.review.definition_changes import ABSENT, list_definition_changes
from mcpcenter.policy.tools.definition import Definition
from mcpcenter.policy.types import Json, ToolKind
from mcpcenter.queries.auth.permissions import Verb, has_permission
from mcpcenter.queries.messages import format_cautions, format_failure, format_suggestion
from mcpcenter.queries.servers.tool_review import is_turned_down


class ServerSerializer(RowSerializer):
    volatile = ("grade", "problem")
    advice = {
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
        shown = super().to_representation(instance)
        if has_permission(get_actor(self.context["request"]), Verb.INSPECT, instance):
            return shown
        return {key: value for key, value in shown.items() if key not in (*CONNECTION_FIELDS, "problem")}


class ToolSerializer(StrictSerializer, serializers.ModelSerializer[Tool]):
    volatile = ("suggestion_reason", "cautions")  # They are in the reader's language.
    advice = {
        "state": _("Send a `grade` to make the tool active, with its `fingerprint` if it has changed."),
        "turned_down": _("Send `refuse: true` to turn the tool down, or a `grade` to take it up again."),
        "suggested_grade": _("Send a `grade`."),
        "definition": _("It comes from the server. Send a `description` to replace the one that hosts see."),
    }

    server = CharField(source="server.slug", read_only=True)
    state = CharField(read_only=True)
    grade = ChoiceField(GRADES, allow_blank=True, allow_null=True)
    definition = serializers.DictField(source="shown.body", read_only=True)
    fingerprint = CharField(
        source="seen_id",
        required=False,
        allow_null=True,
        help_text="Of the last seen definition. Send it with a grade to accept that.",
    )
    suggested_grade = CharField(source="suggestion.grade", read_only=True)
    suggestion_reason = SerializerMethodField()
    refuse = serializers.BooleanField(
        write_only=True, required=False, help_text="Refuse a graded tool's change, or turn any other tool down."
    )
    turned_down = SerializerMethodField(help_text="It stays without a grade until it is given one by name.")
    changes = SerializerMethodField(help_text="Between the reviewed definition and the last seen.")
    cautions = SerializerMethodField()
    revision = serializers.IntegerField(required=False, help_text="Send it back to be refused if the tool has changed.")

    class Meta:
        model = Tool
        fields = [
            *("id", "server", "kind", "name", "exposed_name", "state", "grade"),
            *("suggested_grade", "suggestion_reason", "fingerprint", "refuse", "turned_down", "definition"),
            *(*Tool.editable_fields, "changes", "cautions", "revision"),
        ]
        read_only_fields = ["kind", "name", "exposed_name"]
        validators: list[Any] = []

    def validate(self, given: dict[str, Any]) -> dict[str, Any]:
        is_kept_down = isinstance(self.instance, Tool) and is_turned_down(self.instance) and not given.get("grade")
        if is_kept_down and given.get("refuse") is False:
            raise serializers.ValidationError({"refuse": [self.advice["turned_down"]]})
        return given

    def get_turned_down(self, tool: Tool) -> bool:
        return is_turned_down(tool)

    def get_suggestion_reason(self, tool: Tool) -> str:
        return format_suggestion(tool.suggestion)

    def _seen(self, tool: Tool) -> Definition | None:
        """What has not been reviewed is for reviewers' eyes."""
        return (
            tool.seen.parsed
            if tool.seen and has_permission(get_actor(self.context["request"]), Verb.INSPECT, tool)
            else None
        )

    def get_changes(self, tool: Tool) -> list[Json]:
        found = list_definition_changes(tool.shown, seen) if tool.has_changed and (seen := self._seen(tool)) else []
        return [
            {"place": change.dotted_path, "breaking": change.is_breaking}
            | {side: value for side in ("before", "after") if (value := getattr(change, side)) is not ABSENT}
            for change in found
        ]

    def get_cautions(self, tool: Tool) -> list[str]:
        return (
            format_cautions(find_definition_cautions(ToolKind(tool.kind), seen)) if (seen := self._seen(tool)) else []
        )


class SecretSerializer(StrictSerializer, serializers.ModelSerializer[Secret]):
    name = CharField()
    value = CharField(write_only=True, required=False, trim_whitespace=False)

    class Meta:
        model = Secret
        fields = ["name", "source", "location", "value", "changed_at"]
