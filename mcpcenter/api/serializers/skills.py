"""These serializers cover skills, their checks and the results of those."""

from rest_framework import serializers
from rest_framework.fields import SerializerMethodField

from mcpcenter.api.authentication import get_actor
from mcpcenter.api.serializers.base import NamedRowField, RowSerializer
from mcpcenter.models import Check, CheckResult, Skill, User
from mcpcenter.queries.checks import format_check_result
from mcpcenter.queries.skills import list_skill_problems


class SkillSerializer(RowSerializer):
    """A skill is a saved sequence of calls that a model uses as one tool."""

    volatile_fields = ("flaws",)

    flaws = SerializerMethodField(help_text="Its tools that have changed or gone. Any edit accepts the changes.")

    class Meta:
        model = Skill
        fields = ["name", "description", "inputs", "steps", "output", "flaws", "revision"]

    def get_flaws(self, skill: Skill) -> list[str]:
        return list_skill_problems(skill, self.context["policy"])


class CheckSerializer(RowSerializer):
    """A check runs a skill with example inputs, and compares its result with what is expected."""

    skill = NamedRowField(Skill, "name")
    account = NamedRowField(User, "username", required=False, allow_null=True)

    class Meta:
        model = Check
        fields = [
            *("name", "skill", "inputs", "expect", "account", "every_minutes"),
            *("load", "rounds", "completion", "mean_seconds", "p95_seconds", "revision"),
        ]


class ResultSerializer(serializers.ModelSerializer[CheckResult]):
    """A result says how one run of a check ended."""

    passed = SerializerMethodField()
    text = SerializerMethodField()

    class Meta:
        model = CheckResult
        fields = ["at", "passed", "text", "step", "seconds", "figures", "trace_id"]

    def get_passed(self, result: CheckResult) -> bool:
        return not result.fault

    def get_text(self, result: CheckResult) -> str:
        return format_check_result(result, get_actor(self.context["request"]))
