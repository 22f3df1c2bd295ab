"""This module stores what servers offer, with each definition as it was reviewed and as it was last seen."""

from collections.abc import Collection, Mapping
from functools import cached_property

from django.core.exceptions import ValidationError
from django.db import models
from django.utils.translation import gettext_lazy as _

from mcpcenter.models.base import GRADES, AuditedModel, TextsField
from mcpcenter.models.servers import Server, validate_page_size
from mcpcenter.policy.review.suggested_grades import GradeSuggestion, suggest_grade
from mcpcenter.policy.rules.argument_paths import parse_argument_path, schema_has_argument
from mcpcenter.policy.tools import definition
from mcpcenter.policy.tools.name_matching import KnownTool
from mcpcenter.policy.tools.review_state import compute_tool_state
from mcpcenter.policy.types import SECTION_BY_KIND, ToolKind, ToolState

KIND_CHOICES = [
    (ToolKind.TOOL.value, _("tool")),
    (ToolKind.RESOURCE.value, _("resource")),
    (ToolKind.TEMPLATE.value, _("resource template")),
    (ToolKind.PROMPT.value, _("prompt")),
    (ToolKind.INSTRUCTIONS.value, _("instructions")),
]


class Definition(models.Model):
    """This is one version of a tool's definition, which never changes.

    It is kept as text, because a JSON column would reorder and rewrite it.
    """

    fingerprint = models.CharField(max_length=64, primary_key=True)
    text = models.TextField()

    def __str__(self) -> str:
        return self.fingerprint

    @cached_property
    def parsed(self) -> definition.Definition:
        return definition.Definition.from_stored(self.text)


class Tool(AuditedModel):
    """This is a tool, resource, resource template or prompt of a server, or its instructions, with its grade."""

    audit_name = "tool"

    server = models.ForeignKey(Server, models.CASCADE, related_name="tools", verbose_name=_("server"))
    kind = models.CharField(_("kind"), max_length=16, choices=KIND_CHOICES, default=ToolKind.TOOL.value)
    name = models.CharField(_("name"), max_length=500)
    exposed_name = models.CharField(_("name for hosts"), max_length=600)
    grade = models.CharField(_("grade"), max_length=8, choices=GRADES, blank=True)
    reviewed = models.ForeignKey(Definition, models.PROTECT, null=True, blank=True, related_name="+")
    seen = models.ForeignKey(Definition, models.PROTECT, null=True, blank=True, related_name="+")
    # The fingerprint of a changed definition that a reviewer has turned down.
    refused = models.CharField(max_length=64, blank=True)
    # If it is set, no definition with another fingerprint is accepted without a reviewer.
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
    immutable_fields = ("server", "kind", "name", "exposed_name")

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
        # An argument that the tool has lost since it was named must not stand in the way of other changes.
        stored = Tool.objects.filter(pk=self.pk).values_list("secret_arguments", flat=True).first() or []
        for argument in self.secret_arguments:
            if argument in stored:
                continue
            if error := self.find_secret_argument_error(argument):
                raise ValidationError({"secret_arguments": error})

    def find_secret_argument_error(self, argument: str) -> str:
        """Return why naming this argument would hide nothing, or an empty text."""
        try:
            path = parse_argument_path(argument)
        except ValueError:
            return str(_("Write it as path, options.branch or files[*].path."))
        shown = self.shown
        if not shown.body or shown.error or schema_has_argument(shown.body["inputSchema"], path):
            return ""
        values = {"tool": self.name, "argument": argument, "known": ", ".join(shown.schema.properties) or "-"}
        return str(_('%(tool)s has no argument "%(argument)s". It has: %(known)s.')) % values

    @property
    def state(self) -> ToolState:
        reviewed = self.reviewed.parsed if self.reviewed else None
        seen = self.seen.parsed if self.seen else None
        return compute_tool_state(bool(self.grade), reviewed, seen)

    @property
    def shown(self) -> definition.Definition:
        """Return the definition that hosts see once the tool is graded: the reviewed one, or else the last seen."""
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


def load_known_tools(tools: models.QuerySet[Tool], server_slugs: Mapping[int, str]) -> list[KnownTool]:
    """Read the names and grades of those of the tools whose server is in `server_slugs`, which is keyed by id."""
    rows = tools.order_by("pk").values_list("pk", "server", "kind", "name", "exposed_name", "seen", "reviewed", "grade")
    return [
        KnownTool(
            pk,
            server_slugs[server_id],
            SECTION_BY_KIND[ToolKind(kind)],
            name,
            exposed_name,
            is_template=kind == ToolKind.TEMPLATE,
            is_offered=bool(seen),
            was_found=bool(seen or reviewed),
            grade=grade,
        )
        for pk, server_id, kind, name, exposed_name, seen, reviewed, grade in rows
        if server_id in server_slugs
    ]
