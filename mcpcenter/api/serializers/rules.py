"""These serializers read and write rules and limits, and the question and answer of `explain`."""

from rest_framework import serializers
from rest_framework.fields import CharField, IntegerField, SerializerMethodField

from mcpcenter.api.serializers.base import NamedRowField, StrictSerializer, ToolNamesSerializer
from mcpcenter.models import Limit, Role, Rule, Server, User
from mcpcenter.models.tool_name_checks import ToolNamingModel
from mcpcenter.policy.types import Json
from mcpcenter.queries.messages.decisions import format_reason
from mcpcenter.queries.policy.explain import Explanation


class RuleSerializer(ToolNamesSerializer):
    """A rule checks one argument of some tools. Its `settings` depend on its `kind`."""

    volatile_fields = ("flags", "flaw")

    server = NamedRowField(Server, "slug")
    role = NamedRowField(Role, "name", required=False, allow_null=True)
    flaw = SerializerMethodField(help_text="Why it checks nothing, if its tool or argument has gone.")

    class Meta:
        model = Rule
        fields = [
            *("id", "server", "tools", "role", "argument", "kind", "settings"),
            *("if_present", "otherwise", "approvals", "flaw", "flags", "revision"),
        ]

    def get_flaw(self, rule: Rule) -> str:
        return next(iter(self.list_flag_texts(rule)), "")

    def get_flags(self, row: ToolNamingModel) -> list[str]:
        return self.list_flag_texts(row)  # Whoever sees a rule sees its server's tools.


class LimitSerializer(ToolNamesSerializer):
    """A limit has either `calls` and `per`, or a daily budget of `result_tokens`."""

    server = NamedRowField(Server, "slug", required=False, allow_null=True)
    role = NamedRowField(Role, "name", required=False, allow_null=True)

    class Meta:
        model = Limit
        fields = ["id", "server", "tools", "role", "each", "calls", "per", "result_tokens", "flags", "revision"]


class QuestionSerializer(StrictSerializer):
    """This describes the call whose decision is to be explained."""

    member = NamedRowField(User, "username", required=False, help_text="By default, the caller.")
    tool = CharField(help_text="Its name for hosts, or the server's own if no other tool has that.")
    arguments = serializers.DictField(required=False, help_text="Without them, only the grants are asked.")


class ExplanationSerializer(serializers.Serializer[Explanation]):
    """This shows a decision, its reason in words, and the grant or rule behind it."""

    decision = CharField(source="decision.verdict")
    reason = CharField(source="decision.reason.code")
    text = SerializerMethodField()
    approvals = IntegerField(source="decision.approvals")
    approvers = serializers.ListField(child=CharField())
    decided_by = SerializerMethodField()

    def get_text(self, explanation: Explanation) -> str:
        return format_reason(explanation.decision.reason.code, explanation.decision.reason.details)

    def get_decided_by(self, explanation: Explanation) -> Json | None:
        source = explanation.source
        return {"type": source.audit_name, "id": source.pk, "title": str(source)} if source else None
