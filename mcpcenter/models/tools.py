"""What servers offer, as reviewed and as last seen."""

from collections.abc import Collection
from functools import cached_property

from django.core.exceptions import ValidationError
from django.db import models
from django.utils.translation import gettext_lazy as _

from mcpcenter.models.base import GRADES, AuditedModel, TextsField
from mcpcenter.models.servers import Server, validate_page_size
from mcpcenter.policy.review.suggested_grades import GradeSuggestion, suggest_grade
from mcpcenter.policy.rules.argument_paths import parse_argument_path, schema_has_argument
from mcpcenter.policy.tools import definition
from mcpcenter.policy.types import ToolKind, ToolState

KIND_CHOICES = [
    (ToolKind.TOOL.value, _("tool")),
    (ToolKind.RESOURCE.value, _("resource")),
    (ToolKind.TEMPLATE.value, _("resource template")),
    (ToolKind.PROMPT.value, _("prompt")),
    (ToolKind.INSTRUCTIONS.value, _("instructions")),
]


class Definition(models.Model):
    """Immutable, and kept as text, because a JSON column would reorder and rewrite it."""

    fingerprint = models.CharField(max_length=64, primary_key=True)
    text = models.TextField()

    def __str__(self) -> str:
        return self.fingerprint

    @cached_property
    def parsed(self) -> definition.Definition:
        return definition.Definition.from_stored(self.text)


class Tool(AuditedModel):
    audit_name = "tool"

    server = models.ForeignKey(Server, models.CASCADE, related_name="tools", verbose_name=_("server"))
    kind = models.CharField(_("kind"), max_length=16, choices=KIND_CHOICES, default=ToolKind.TOOL.value)
    name = models.CharField(_("name"), max_length=500)
    exposed_name = models.CharField(_("name for hosts"), max_length=600)
    grade = models.CharField(_("grade"), max_length=8, choices=GRADES, blank=True)
    reviewed = models.ForeignKey(Definition, models.PROTECT, null=True, blank=True, related_name="+")
    seen = models.ForeignKey(Definition, models.PROTECT, null=True, blank=True, related_name="+")
    # A changed definition that a reviewer has turned down, and the only one that a policy file lets be accepted.
    refused = models.CharField(max_length=64, blank=True)
    expected = models.CharField(max_length=64, blank=True)
    description = models.TextField(
        _("description for hosts"), max_length=10_000, blank=True, help_text=_("Leave empty for the server's own.")
    )
    max_result_chars = models.PositiveIntegerField(
        _("page size"),
        null=True,
        blank=True,
        validators=[validate_page_size],
        help_text=_("Leave empty for the server's."),
    )
    run_when_approved = models.BooleanField(
        _("run when approved"), default=False, help_text=_("An approved call then runs even if its caller has gone.")
    )
    secret_arguments = TextsField(
        _("arguments that are never recorded"), help_text=_("Such as text, options.pin, or fields[*].value.")
    )

    policy_part_owners = ("server",)
    editable_fields = ("description", "max_result_chars", "run_when_approved", "secret_arguments")
    fixed = ("server", "kind", "name", "exposed_name")

    class Meta:
        verbose_name = _("tool")
        verbose_name_plural = _("tools")
        constraints = [
            models.UniqueConstraint(fields=["server", "kind", "name"], name="one_tool_per_name"),
            models.UniqueConstraint(fields=["kind", "exposed_name"], name="one_tool_per_exposed_name"),
        ]

    def __str__(self) -> str:
        return self.exposed_name

    def clean_fields(self, exclude: Collection[str] | None = None) -> None:
        super().clean_fields(exclude)
        if not self.secret_arguments:
            return
        # One that the tool has lost since it was named must not stand in the way of other changes.
        stored = Tool.objects.filter(pk=self.pk).values_list("secret_arguments", flat=True).first() or []
        for argument in self.secret_arguments:
            if argument not in stored and (problem := self.find_secret_argument_error(argument)):
                raise ValidationError({"secret_arguments": problem})

    def find_secret_argument_error(self, argument: str) -> str:
        """Return why naming this argument would hide nothing, or an empty text."""
        try:
            path = parse_argument_path(argument)
        except ValueError:
            return str(_("Write it as path, options.branch or files[*].path."))
        shown = self.shown
        if not shown.body or shown.error or schema_has_argument(shown.body["inputSchema"], path):
            return ""
        told = {"tool": self.name, "argument": argument, "known": ", ".join(shown.schema.properties) or "-"}
        return str(_('%(tool)s has no argument "%(argument)s". It has: %(known)s.')) % told

    @property
    def state(self) -> ToolState:
        return definition.compute_tool_state(
            bool(self.grade), self.reviewed.parsed if self.reviewed else None, self.seen.parsed if self.seen else None
        )

    @property
    def shown(self) -> definition.Definition:
        """What hosts see once the tool is graded."""
        stored = self.reviewed or self.seen
        return stored.parsed if stored else definition.Definition({})

    @property
    def summary(self) -> str:
        return self.description or self.shown.description

    @property
    def has_changed(self) -> bool:
        return self.reviewed_id is not None and self.seen_id not in (None, self.reviewed_id)

    @cached_property
    def suggestion(self) -> GradeSuggestion:
        return suggest_grade(ToolKind(self.kind), self.name, self.seen.parsed if self.seen else self.shown)
