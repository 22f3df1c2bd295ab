"""This serializer covers a tool, with what its reviewer needs to grade it."""

from typing import Any

from django.utils.translation import gettext_lazy as _
from rest_framework import serializers
from rest_framework.fields import CharField, ChoiceField, SerializerMethodField

from mcpcenter.api.serializers.base import StrictSerializer
from mcpcenter.models import Tool
from mcpcenter.models.base import GRADES
from mcpcenter.policy.review.cautions import find_definition_cautions
from mcpcenter.policy.review.definition_changes import ABSENT, DefinitionChange, list_definition_changes
from mcpcenter.policy.tools.definition import Definition
from mcpcenter.policy.types import Json, ToolKind
from mcpcenter.queries.auth.permissions import Verb, has_permission
from mcpcenter.queries.messages.tool_review import format_cautions, format_suggestion
from mcpcenter.queries.servers.tool_review import is_turned_down


class ToolSerializer(StrictSerializer, serializers.ModelSerializer[Tool]):
    """This is a tool, resource or prompt of a server, with its grade and any change that waits for review."""

    volatile_fields = ("suggestion_reason", "cautions")  # They are in the reader's language.
    read_only_advice = {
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

    def validate(self, values: dict[str, Any]) -> dict[str, Any]:
        """Refuse `refuse: false` for a tool that was turned down, since only a grade takes it up again."""
        was_turned_down = isinstance(self.instance, Tool) and is_turned_down(self.instance)
        if was_turned_down and not values.get("grade") and values.get("refuse") is False:
            raise serializers.ValidationError({"refuse": [self.read_only_advice["turned_down"]]})
        return values

    def get_turned_down(self, tool: Tool) -> bool:
        return is_turned_down(tool)

    def get_suggestion_reason(self, tool: Tool) -> str:
        return format_suggestion(tool.suggestion)

    def get_changes(self, tool: Tool) -> list[Json]:
        seen = self._get_seen_definition(tool) if tool.has_changed else None
        return list(map(_format_change, list_definition_changes(tool.shown, seen))) if seen else []

    def get_cautions(self, tool: Tool) -> list[str]:
        seen = self._get_seen_definition(tool)
        return format_cautions(find_definition_cautions(ToolKind(tool.kind), seen)) if seen else []

    def _get_seen_definition(self, tool: Tool) -> Definition | None:
        """Return the definition that was last seen. It may not be reviewed, so only those who may inspect it get it."""
        return tool.seen.parsed if tool.seen and has_permission(self.actor, Verb.INSPECT, tool) else None


def _format_change(change: DefinitionChange) -> Json:
    """Return one change of a definition. An added value has no `before`, and a removed one has no `after`."""
    formatted: Json = {"place": change.dotted_path, "breaking": change.is_breaking}
    if change.before is not ABSENT:
        formatted["before"] = change.before
    if change.after is not ABSENT:
        formatted["after"] = change.after
    return formatted
