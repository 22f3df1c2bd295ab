"""The API's shapes. They parse and present; the tables validate."""

from collections.abc import Mapping
from typing import Any

from django.db.models import Model
from django.utils.translation import gettext_lazy as _
from rest_framework import serializers
from rest_framework.fields import CharField, ChoiceField, IntegerField, SerializerMethodField
from rest_framework.relations import SlugRelatedField

from audit.models import Event
from mcpcenter.api.authentication import actor_of
from mcpcenter.models import (
    Approval,
    Approver,
    Grant,
    Limit,
    Membership,
    Review,
    Role,
    Rule,
    Secret,
    Server,
    Token,
    Tool,
    User,
)
from mcpcenter.models.base import GRADES, PairsField, TextsField
from mcpcenter.models.servers import CONNECTION_FIELDS
from mcpcenter.policy.cautions import about_definition
from mcpcenter.policy.changes import ABSENT, changes
from mcpcenter.policy.definition import Definition
from mcpcenter.policy.words import Json, Kind
from mcpcenter.queries.access import may, visible
from mcpcenter.queries.approvals import shown_arguments
from mcpcenter.queries.explain import Explanation
from mcpcenter.queries.wording import caution_texts, failure_text, reason_text, suggestion_text


class Strict(serializers.Serializer[Any]):
    """A misspelt key is an error: ignoring `denny` would turn a deny into an allow."""

    def to_internal_value(self, data: Any) -> Any:
        if isinstance(data, Mapping) and (unknown := [key for key in data if key not in self.fields]):
            raise serializers.ValidationError({key: [_("There is no such field.")] for key in unknown})
        return super().to_internal_value(data)


class Named(SlugRelatedField[Any]):
    """Another row by its name, among those that the caller may see."""

    def __init__(self, model: type[Model], slug_field: str, **options: Any) -> None:
        super().__init__(slug_field, queryset=model._default_manager.none(), **options)
        self._model = model

    def get_queryset(self) -> Any:
        return visible(actor_of(self.context["request"]), self._model)


class Row(Strict, serializers.ModelSerializer[Any]):
    revision = IntegerField(required=False, help_text="Send it back with an edit to be refused if the row has changed.")

    def build_standard_field(self, field_name: str, model_field: Any) -> Any:
        if isinstance(model_field, TextsField | PairsField):
            kind = serializers.ListField if isinstance(model_field, TextsField) else serializers.DictField
            return kind, {"child": CharField(allow_blank=True, trim_whitespace=False), "required": False}
        return super().build_standard_field(field_name, model_field)

    def get_validators(self) -> list[Any]:
        return []


class UserSerializer(Row):
    class Meta:
        model = User
        fields = ["id", "username", "name", "email", "kind", "is_admin", "is_auditor", "is_active", "revision"]


class ServerSerializer(Row):
    owner = Named(User, "username", required=False, allow_null=True)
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
        return failure_text(server.last_cause, server.last_detail) if server.last_cause else None

    def to_representation(self, instance: Server) -> Json:
        shown = super().to_representation(instance)
        if may(actor_of(self.context["request"]), "inspect", instance):
            return shown
        return {key: value for key, value in shown.items() if key not in (*CONNECTION_FIELDS, "problem")}


class ToolSerializer(Strict, serializers.ModelSerializer[Tool]):
    server = CharField(source="server.slug", read_only=True)
    state = CharField(read_only=True)
    grade = ChoiceField(GRADES, allow_blank=True, allow_null=True)
    definition = serializers.DictField(source="shown.body", read_only=True)
    fingerprint = CharField(
        source="seen_id", required=False, help_text="Of the last seen definition. Send it with a grade to accept that."
    )
    suggested_grade = CharField(source="suggestion.grade", read_only=True)
    suggestion_reason = SerializerMethodField()
    refuse = serializers.BooleanField(write_only=True, required=False, help_text="Refuse that fingerprint instead.")
    changes = SerializerMethodField(help_text="Between the reviewed definition and the last seen.")
    cautions = SerializerMethodField()

    class Meta:
        model = Tool
        fields = [
            *("id", "server", "kind", "name", "exposed_name", "state", "grade"),
            *("suggested_grade", "suggestion_reason", "fingerprint", "refuse", "definition"),
            *("description", "max_result_chars", "changes", "cautions"),
        ]
        read_only_fields = ["kind", "name", "exposed_name"]
        validators: list[Any] = []

    def get_suggestion_reason(self, tool: Tool) -> str:
        return suggestion_text(tool.suggestion)

    def _seen(self, tool: Tool) -> Definition | None:
        """What has not been reviewed is for reviewers' eyes."""
        return tool.seen.parsed if tool.seen and may(actor_of(self.context["request"]), "inspect", tool) else None

    def get_changes(self, tool: Tool) -> list[Json]:
        found = changes(tool.shown, seen) if tool.has_changed and (seen := self._seen(tool)) else []
        return [
            {"place": change.place, "breaking": change.is_breaking}
            | {side: value for side in ("before", "after") if (value := getattr(change, side)) is not ABSENT}
            for change in found
        ]

    def get_cautions(self, tool: Tool) -> list[str]:
        return caution_texts(about_definition(Kind(tool.kind), seen)) if (seen := self._seen(tool)) else []


class RuleSerializer(Row):
    server = Named(Server, "slug")
    role = Named(Role, "name", required=False, allow_null=True)
    flaw = SerializerMethodField(help_text="Why it checks nothing, if its tool or argument has gone.")

    class Meta:
        model = Rule
        fields = [
            *("id", "server", "tools", "role", "argument", "kind", "settings"),
            *("if_present", "otherwise", "approvals", "flaw", "revision"),
        ]

    def get_flaw(self, rule: Rule) -> str:
        return rule.flaw(rule.server.tools.all())


class LimitSerializer(Row):
    server = Named(Server, "slug", required=False, allow_null=True)
    role = Named(Role, "name", required=False, allow_null=True)

    class Meta:
        model = Limit
        fields = ["id", "server", "tools", "role", "each", "calls", "per", "result_tokens", "revision"]


class QuestionSerializer(Strict):
    member = Named(User, "username", required=False, help_text="By default, the caller.")
    tool = CharField(help_text="Its name for hosts.")
    arguments = serializers.DictField(required=False, help_text="Without them, only the grants are asked.")


class ExplanationSerializer(serializers.Serializer[Explanation]):
    decision = CharField(source="decision.verdict")
    reason = CharField(source="decision.reason.code")
    text = SerializerMethodField()
    approvals = IntegerField(source="decision.approvals")
    approvers = serializers.ListField(child=CharField())
    decided_by = SerializerMethodField()

    def get_text(self, found: Explanation) -> str:
        return reason_text(found.decision.reason.code, found.decision.reason.details)

    def get_decided_by(self, found: Explanation) -> Json | None:
        source = found.source
        return {"type": source._meta.model_name, "id": source.pk, "title": str(source)} if source else None


class MembershipSerializer(Row):
    role = Named(Role, "name")
    member = Named(User, "username")

    class Meta:
        model = Membership
        fields = ["id", "role", "member", "source", "expires_at", "revision"]


class GrantSerializer(Row):
    role = Named(Role, "name", required=False, allow_null=True)
    member = Named(User, "username", required=False, allow_null=True)
    server = Named(Server, "slug", allow_null=True, help_text="null stands for all servers.")

    class Meta:
        model = Grant
        fields = [
            *("id", "role", "member", "server", "up_to", "tools", "resources", "prompts"),
            *("deny", "approvals", "expires_at", "revision"),
        ]


class ApproverSerializer(Row):
    role = Named(Role, "name")
    server = Named(Server, "slug", allow_null=True, help_text="null stands for all servers.")

    class Meta:
        model = Approver
        fields = ["id", "role", "server", "tools", "revision"]


class RoleSerializer(Row):
    members = SerializerMethodField()
    grants = GrantSerializer(many=True, read_only=True)
    approves = ApproverSerializer(many=True, read_only=True)

    class Meta:
        model = Role
        fields = ["id", "name", "description", "search", "pinned", "members", "grants", "approves", "revision"]

    def get_members(self, role: Role) -> list[str]:
        actor = actor_of(self.context["request"])
        members = [membership.member for membership in role.memberships.all()]
        return sorted(member.username for member in members if may(actor, "inspect", role) or member == actor.user)


class SecretSerializer(Strict, serializers.ModelSerializer[Secret]):
    name = CharField()
    value = CharField(write_only=True, trim_whitespace=False)

    class Meta:
        model = Secret
        fields = ["name", "value", "changed_at"]


class TokenSerializer(Row):
    member = Named(User, "username", required=False)
    state = CharField(read_only=True)
    token = CharField(read_only=True, required=False, help_text="Only in the reply that makes it.")

    class Meta:
        model = Token
        fields = [
            *("id", "member", "kind", "host", "name", "hint", "state", "roles", "servers", "tools"),
            *("wait_seconds", "search", "pinned"),
            *("created_at", "expires_at", "revoked_at", "last_used_at", "revision", "token"),
        ]


class ReviewSerializer(serializers.ModelSerializer[Review]):
    reviewer = CharField(source="reviewer_name")

    class Meta:
        model = Review
        fields = ["reviewer", "approves", "reason", "at"]


class ApprovalSerializer(serializers.ModelSerializer[Approval]):
    requester = CharField(source="requester.username")
    server = CharField(source="ticket.record.server")
    tool = CharField(source="ticket.record.tool")
    host = CharField(source="ticket.record.host", default=None)
    arguments = SerializerMethodField()
    call_state = CharField(source="ticket.state")
    reviews = ReviewSerializer(many=True)

    class Meta:
        model = Approval
        fields = [
            *("id", "state", "requester", "host", "server", "tool", "grade", "arguments"),
            *("needed", "reviews", "call_state", "earlier", "created_at", "decide_by"),
        ]

    def get_arguments(self, approval: Approval) -> Json | None:
        return shown_arguments(approval.ticket, self.context["policy"])


class VerdictSerializer(Strict):
    reason = CharField(default="", allow_blank=True, max_length=1000)


class LinkSerializer(Strict):
    link = CharField()


class EventSerializer(serializers.ModelSerializer[Event]):
    """An event's whole record. Beside these fields it has those of its kind."""

    class Meta:
        model = Event
        fields = ["seq", "at", "kind", "actor", "hash"]

    def to_representation(self, instance: Event) -> Json:
        return {"id": instance.seq, "member": instance.actor, **instance.record, "hash": instance.hash}
