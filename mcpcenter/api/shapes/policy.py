"""Rules, limits and explanations."""

from rest_framework import serializers
from rest_framework.fields import CharField, IntegerField, SerializerMethodField

from mcpcenter.api.shapes.base import Named, Row, Strict
from mcpcenter.models import (
    Limit,
    Role,
    Rule,
    Server,
    User,
)
from mcpcenter.policy.words import Json
from mcpcenter.queries.explain import Explanation
from mcpcenter.queries.wording import reason_text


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
