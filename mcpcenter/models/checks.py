"""This module stores checks, which test servers by running a skill, and their results."""

from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.utils.timezone import now
from django.utils.translation import gettext_lazy as _

from mcpcenter.models.base import AuditedModel, PairsField, TextsField
from mcpcenter.models.roles import PLAIN_NAME_VALIDATOR
from mcpcenter.models.servers import Server
from mcpcenter.models.skills import Skill, validate_expression
from mcpcenter.models.users import User
from mcpcenter.policy.skill_expressions import build_input_schema, parse_typed_value
from mcpcenter.policy.tools.schema_validation import Schema
from mcpcenter.policy.types import Json

MAX_ROUNDS = 100


class Check(AuditedModel):
    """A check runs a skill with example inputs, on demand or on a schedule, and tests what it returns."""

    audit_name = "check"

    name = models.CharField(_("name"), max_length=64, unique=True, validators=[PLAIN_NAME_VALIDATOR])
    skill = models.ForeignKey(Skill, models.CASCADE, related_name="checks", verbose_name=_("skill"))
    inputs = PairsField(_("example inputs"))
    expect = TextsField(
        _("expectations"),
        help_text=_("JMESPath that must be true, such as steps.verify.structuredContent.state == 'paid'"),
    )
    account = models.ForeignKey(
        User,
        models.SET_NULL,
        null=True,
        blank=True,
        related_name="+",
        limit_choices_to={"kind": "service"},
        verbose_name=_("service account"),
        help_text=_("It then runs unattended, with low tools only. Without one, it runs as whoever presses Run."),
    )
    every_minutes = models.PositiveIntegerField(
        _("every (minutes)"), default=60, help_text=_("With 0, only on demand and when a definition changes.")
    )
    load = models.BooleanField(_("load check"), default=False, help_text=_("Runs several rounds at once."))
    rounds = models.PositiveSmallIntegerField(
        _("rounds"), default=10, validators=[MinValueValidator(1), MaxValueValidator(MAX_ROUNDS)]
    )
    completion = models.PositiveSmallIntegerField(
        _("least completion (%)"), default=95, validators=[MaxValueValidator(100)]
    )
    mean_seconds = models.PositiveSmallIntegerField(_("longest mean (s)"), default=120)
    p95_seconds = models.PositiveSmallIntegerField(_("longest p95 (s)"), default=180)

    immutable_fields = ("name",)
    non_policy_fields = frozenset({"*"})

    class Meta:
        verbose_name = _("check")
        verbose_name_plural = _("checks")
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @property
    def arguments(self) -> Json:
        """Return the example inputs, each converted to the type that the skill declares for it."""
        return {
            name: parse_typed_value(text, self.skill.inputs.get(name, {}).get("type"))
            for name, text in self.inputs.items()
        }

    def clean(self) -> None:
        if not self.skill_id:
            return
        schema = Schema(build_input_schema(self.skill.inputs))
        if errors := schema.list_errors(self.arguments):
            raise ValidationError({"inputs": "; ".join(errors)})
        try:
            for expression in self.expect:
                validate_expression(expression, self.skill.expression_names | {"output": ()})
        except ValidationError as error:
            raise ValidationError({"expect": error}) from None


class CheckResult(models.Model):
    """This is the result of one run of a check or, if `of` is empty, of a server's basic check."""

    of = models.ForeignKey(Check, models.CASCADE, null=True, related_name="results")
    server = models.ForeignKey(Server, models.CASCADE, null=True, related_name="+")  # That failed, or was checked.
    at = models.DateTimeField(default=now)
    seconds = models.FloatField(default=0)
    fault = models.CharField(max_length=24, blank=True)  # Empty when it passed.
    step = models.CharField(max_length=64, blank=True)
    detail = models.TextField(blank=True)
    figures = models.JSONField(default=dict)  # The statistics of a load check.
    trace_id = models.CharField(max_length=32, blank=True)
    definitions = models.CharField(max_length=64)  # A digest of all that it ran against.
    is_unattended = models.BooleanField(default=True)

    @property
    def name(self) -> str:
        return str(self.of or self.server)
