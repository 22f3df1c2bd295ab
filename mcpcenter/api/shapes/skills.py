"""Skills and checks."""

from rest_framework import serializers
from rest_framework.fields import SerializerMethodField

from mcpcenter.api.authentication import actor_of
from mcpcenter.api.shapes.base import Named, Row
from mcpcenter.models import Check, CheckResult, Skill, User
from mcpcenter.queries.checks import result_text
from mcpcenter.queries.skills import flaws


class SkillSerializer(Row):
    volatile = ("flaws",)

    flaws = SerializerMethodField(help_text="Its tools that have changed or gone. Any edit accepts the changes.")

    class Meta:
        model = Skill
        fields = ["name", "description", "inputs", "steps", "output", "flaws", "revision"]

    def get_flaws(self, skill: Skill) -> list[str]:
        return flaws(skill, self.context["policy"])


class CheckSerializer(Row):
    skill = Named(Skill, "name")
    account = Named(User, "username", required=False, allow_null=True)

    class Meta:
        model = Check
        fields = [
            *("name", "skill", "inputs", "expect", "account", "every_minutes"),
            *("load", "rounds", "completion", "mean_seconds", "p95_seconds", "revision"),
        ]


class ResultSerializer(serializers.ModelSerializer[CheckResult]):
    passed = SerializerMethodField()
    text = SerializerMethodField()

    class Meta:
        model = CheckResult
        fields = ["at", "passed", "text", "step", "seconds", "figures", "trace_id"]

    def get_passed(self, result: CheckResult) -> bool:
        return not result.fault

    def get_text(self, result: CheckResult) -> str:
        return result_text(result, actor_of(self.context["request"]))
