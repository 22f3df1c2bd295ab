"""This module stores skills, and validates their inputs, steps and output."""

import re
from collections.abc import Collection, Mapping, Sequence

import msgspec
from django.core.exceptions import ValidationError
from django.core.validators import RegexValidator
from django.db import models
from django.db.models import Q
from django.utils.translation import gettext_lazy as _

from mcpcenter.models.base import AuditedModel, TextsField
from mcpcenter.models.name_errors import format_unknown_tool
from mcpcenter.models.servers import Server
from mcpcenter.models.tools import Tool, load_known_tools
from mcpcenter.policy import skill_expressions
from mcpcenter.policy.tools.definition_limits import find_exceeded_limit
from mcpcenter.policy.tools.schema_validation import Schema
from mcpcenter.policy.types import Json, ToolKind

MAX_STEPS = 50
IDENTIFIER_PATTERN = r"[A-Za-z_][A-Za-z0-9_]{0,63}"


class StoredStep(msgspec.Struct, forbid_unknown_fields=True):
    """This is one step of a skill, in the form in which `Skill.steps` holds it."""

    id: str
    server: str
    tool: str
    arguments: Json = {}


def validate_expression(expression: object, known: Mapping[str, Collection[str]]) -> None:
    """Raise ValidationError unless this is JMESPath that refers only to the names in `known`, keyed by their root."""
    try:
        found = skill_expressions.list_references(expression if isinstance(expression, str) else "")
    except ValueError as error:
        raise ValidationError(_('"%(text)s" is not JMESPath (%(why)s).') % {"text": expression, "why": error}) from None
    for root, name in found:
        if root not in known or (name and root != "output" and name not in known[root]):
            choices = [f"{key}.{known_name}" for key, names in known.items() for known_name in names]
            values = {"text": expression, "choices": ", ".join(choices) or "-"}
            raise ValidationError(_('"%(text)s" names something that is not there. Start from: %(choices)s.') % values)


class Skill(AuditedModel):
    """A skill is a fixed sequence of tool calls that hosts see as one tool."""

    audit_name = "skill"

    name = models.CharField(
        _("name"),
        max_length=34,
        unique=True,
        validators=[
            RegexValidator(r"\A[a-z][a-z0-9_]*\Z", _("Start with a letter, and use only a-z, digits and underscores."))
        ],
        help_text=_("Hosts see it as skill_NAME. It cannot be changed."),
    )
    description = models.TextField(_("description"), max_length=2000)
    inputs = models.JSONField(_("inputs"), default=dict, blank=True)
    steps = models.JSONField(_("steps"), default=list)
    output = models.CharField(_("output"), max_length=1000, blank=True)
    changed_tools = TextsField()  # Those whose new definition was accepted since an administrator last looked.

    immutable_fields = ("name",)
    policy_part_owners = ("self",)
    non_policy_fields = frozenset({"changed_tools"})
    rediscovered_servers: Collection[str] = ()  # The servers that get a new address in the same change.

    class Meta:
        verbose_name = _("skill")
        verbose_name_plural = _("skills")
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @property
    def servers(self) -> set[str]:
        return {step["server"] for step in self.steps}

    @property
    def expression_names(self) -> dict[str, Collection[str]]:
        """Return the names that the skill's output may refer to, by their root."""
        return {"inputs": self.inputs, "steps": [step["id"] for step in self.steps]}

    @property
    def defaults(self) -> Json:
        return {name: schema["default"] for name, schema in self.inputs.items() if "default" in schema}

    def clean(self) -> None:
        try:
            msgspec.convert(self.inputs, dict[str, Json])
            steps = msgspec.convert(self.steps, list[StoredStep])
            written = msgspec.json.encode([self.inputs, self.steps])
        except ValueError as error:
            raise ValidationError(_("Its settings are not valid (%(cause)s).") % {"cause": error}) from None
        if b"\\u0000" in written:
            raise ValidationError(_("This holds a character that cannot be stored, such as NUL."))
        self._check_inputs()
        self._clean_steps(steps)
        try:
            validate_expression(self.output or "@", self.expression_names)
        except ValidationError as error:
            raise ValidationError({"output": error}) from None

    def _clean_steps(self, steps: list[StoredStep]) -> None:
        """Validate the steps, and keep them with each tool under its server's own name."""
        if len(steps) > MAX_STEPS:
            raise ValidationError({"steps": _("A skill has at most %(most)d steps.") % {"most": MAX_STEPS}})
        stored = Skill.objects.filter(pk=self.pk).values_list("steps", flat=True).first() or []
        steps = msgspec.convert(self.normalize_step_tools(msgspec.to_builtins(steps), stored), list[StoredStep])
        kept = {(step["server"], step["tool"]) for step in stored}
        for number, step in enumerate(steps):
            try:
                self._check_step(step, [earlier.id for earlier in steps[:number]])
                if (step.server, step.tool) not in kept:  # A tool that has gone is flagged, and stops no other edit.
                    self._check_tool(step)
            except ValidationError as error:
                text = _('Step "%(step)s": %(why)s') % {"step": step.id, "why": error.messages[0]}
                raise ValidationError({"steps": text}) from None
        self.steps = msgspec.to_builtins(steps)

    def _check_inputs(self) -> None:
        types = skill_expressions.INPUT_TYPES
        for name, input_schema in self.inputs.items():
            if not re.fullmatch(IDENTIFIER_PATTERN, name) or input_schema.get("type") not in types:
                text = _('"%(name)s" needs a name of letters, digits and underscores, and a type: %(types)s.')
                raise ValidationError({"inputs": text % {"name": name, "types": ", ".join(types)}})
        body = skill_expressions.build_input_schema(self.inputs)
        if limit := find_exceeded_limit({"inputSchema": body}):
            raise ValidationError({"inputs": _("Its settings are not valid (%(cause)s).") % {"cause": limit}})
        schema = Schema(body | {"required": []})
        error = schema.error or "; ".join(schema.list_errors(self.defaults))
        if error:
            raise ValidationError({"inputs": _("Its settings are not valid (%(cause)s).") % {"cause": error}})

    def _check_step(self, step: StoredStep, earlier: list[str]) -> None:
        if not re.fullmatch(IDENTIFIER_PATTERN, step.id) or step.id in earlier:
            raise ValidationError(_("Give it an id of its own, of letters, digits and underscores."))
        for expression in skill_expressions.find_expressions(list(step.arguments.values())):
            validate_expression(expression, {"inputs": self.inputs, "steps": earlier})

    def _check_tool(self, step: StoredStep) -> None:
        server = Server.objects.filter(slug=step.server, local=False).first()
        if server is None:
            raise ValidationError(
                _('There is no server "%(server)s" that the center can reach.') % {"server": step.server}
            )
        tools = server.tools.filter(kind=ToolKind.TOOL)
        is_discovered = server.first_discovered_at and server.slug not in self.rediscovered_servers
        if is_discovered and not tools.filter(name=step.tool).exists():
            raise ValidationError(format_unknown_tool(step.tool, load_known_tools(tools, {server.pk: server.slug})))

    @staticmethod
    def normalize_step_tools(steps: list[Json], stored: Sequence[Json] = ()) -> list[Json]:
        """Return the steps with each tool under its server's own name, which is how they are stored.

        A name that is both one tool's own and another's for hosts means the one that the stored step has, or else the
        first.
        """
        names = [step["tool"] for step in steps]
        found = Tool.objects.filter(Q(name__in=names) | Q(exposed_name__in=names), kind=ToolKind.TOOL)
        tools = list(found.exclude(seen=None, reviewed=None).values_list("server__slug", "name", "exposed_name"))
        own_names = {(server, name) for server, name, _exposed_name in tools}
        by_exposed_name = {(server, exposed_name): name for server, name, exposed_name in tools}
        stored_steps = {(step["id"], step["server"], step["tool"]) for step in stored}

        def find_own_name(step: Json) -> str:
            written = (step["server"], step["tool"])
            name = str(by_exposed_name.get(written, step["tool"]))
            was_stored = (step["id"], step["server"], name) in stored_steps
            return name if was_stored or written not in own_names else step["tool"]

        return [step | {"tool": find_own_name(step)} for step in steps]
