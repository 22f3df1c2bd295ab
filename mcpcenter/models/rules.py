"""Rules on arguments, and limits on how much is called."""

from collections.abc import Iterable

from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.utils.translation import gettext_lazy as _

from mcpcenter.models.base import TextsField
from mcpcenter.models.name_errors import NameFlag
from mcpcenter.models.roles import ALL_SERVERS, MAX_APPROVALS, PATTERNS_HELP, Role
from mcpcenter.models.servers import Server
from mcpcenter.models.tool_names import ToolNamingModel
from mcpcenter.models.tools import Tool
from mcpcenter.policy.limits import CountedFor
from mcpcenter.policy.rules.argument_paths import parse_argument_path, schema_has_argument
from mcpcenter.policy.rules.registry import build_check
from mcpcenter.policy.rules.violations import RuleCheck
from mcpcenter.policy.tools.name_matching import ToolDirectory, build_either_name_matcher, split_names
from mcpcenter.policy.types import SECTIONS, ToolKind

RULE_KIND_CHOICES = [
    ("path_within", _("A path within folders")),
    ("sql_read_only", _("SQL that only reads")),
    ("url_hosts", _("A URL on certain hosts")),
    ("in", _("One of these values")),
    ("not_in", _("None of these values")),
    ("matches", _("Matches an expression as a whole")),
    ("not_matches", _("Matches an expression nowhere")),
    ("range", _("A number in a range")),
]


def build_check_or_reject(kind: str, settings: object) -> RuleCheck:
    try:
        return build_check(kind, settings)
    except (ValueError, KeyError) as error:
        raise ValidationError({"kind": _("Its settings are not valid (%(cause)s).") % {"cause": error}}) from None


class Rule(ToolNamingModel):
    audit_name = "rule"

    class Otherwise(models.TextChoices):
        REFUSE = "refuse", _("refuse the call")
        HOLD = "hold", _("hold it for approval")

    server = models.ForeignKey(Server, models.CASCADE, related_name="rules", verbose_name=_("server"))
    tools = TextsField(_("tools"), help_text=PATTERNS_HELP)
    role = models.ForeignKey(
        Role,
        models.CASCADE,
        null=True,
        blank=True,
        related_name="rules",
        verbose_name=_("only for role"),
        help_text=_("Leave empty for everyone."),
    )
    argument = models.CharField(
        _("argument"), max_length=200, help_text=_("Such as path, options.branch, or files[*].path for every item.")
    )
    kind = models.CharField(_("must be"), max_length=16, choices=RULE_KIND_CHOICES)
    settings = models.JSONField(default=dict, blank=True)
    if_present = models.BooleanField(
        _("only if present"), default=False, help_text=_("Otherwise an absent value fails.")
    )
    otherwise = models.CharField(_("otherwise"), max_length=8, choices=Otherwise, default=Otherwise.REFUSE)
    approvals = models.PositiveSmallIntegerField(
        _("approvals"), default=1, validators=[MinValueValidator(1), MaxValueValidator(MAX_APPROVALS)]
    )

    policy_part_owners = ("server",)

    class Meta:
        verbose_name = _("rule")
        verbose_name_plural = _("rules")
        ordering = ["pk"]

    def __str__(self) -> str:
        return f"{self.server} {', '.join(self.tools)}: {self.argument} {self.kind}"

    def clean(self) -> None:
        if not self.tools:
            raise ValidationError({"tools": _("Name a tool, or * for all.")})
        if self.approvals != 1 and self.otherwise != self.Otherwise.HOLD:
            raise ValidationError({"approvals": _("Approvals go with `otherwise: hold`.")})
        if not (self.server_id and self.argument and self.kind in dict(RULE_KIND_CHOICES)):
            return  # Those fields have errors of their own.
        try:
            parse_argument_path(self.argument)
        except ValueError:
            raise ValidationError({"argument": _("Write it as path, options.branch or files[*].path.")}) from None
        build_check_or_reject(self.kind, self.settings)
        self.clean_names()
        # An argument that has gone is flagged, and must not stand in the way of another edit.
        earlier = [row for row in self.list_earlier_versions() if row.argument == self.argument]
        added = [text for text in self.tools if not any(text in row.tools for row in earlier)]
        if added and (flaw := self._missing_argument(added, self.server.tools.select_related("reviewed", "seen"))):
            raise ValidationError({"argument": flaw})

    def list_flags(self, directory: ToolDirectory) -> list[NameFlag]:
        """Return also that the argument has gone. Fetch many rules through `with_tools`."""
        flaw = self._missing_argument(self.tools, self.server.tools.all())
        return super().list_flags(directory) + ([NameFlag(flaw)] if flaw else [])

    def _missing_argument(self, texts: list[str], tools: Iterable[Tool]) -> str:
        """Return which named tool lacks the argument, unless a pattern names it along with some that have it."""
        names, steps = build_either_name_matcher(texts), parse_argument_path(self.argument)
        exact = {name for text in texts for name in (text, *split_names(text))}
        named = {
            tool.name: tool
            for tool in tools
            if tool.kind == ToolKind.TOOL and names.covers(self.server.slug, tool.name, tool.exposed_name)
        }
        known = {name: definition.parsed for name, tool in named.items() if (definition := tool.seen or tool.reviewed)}
        known = {name: definition for name, definition in known.items() if not definition.error}
        lacking = [
            name
            for name, definition in known.items()
            if not schema_has_argument(definition.body.get("inputSchema") or {}, steps)
        ]
        for name in lacking:
            if exact & {name, named[name].exposed_name} or len(lacking) == len(named):
                told = {
                    "tool": name,
                    "argument": self.argument,
                    "known": ", ".join(known[name].schema.properties) or "-",
                }
                return str(_('%(tool)s has no argument "%(argument)s". It has: %(known)s.')) % told
        return ""


class Limit(ToolNamingModel):
    audit_name = "limit"

    server = models.ForeignKey(
        Server,
        models.CASCADE,
        null=True,
        blank=True,
        related_name="limits",
        verbose_name=_("server"),
        help_text=_("Leave empty for all."),
    )
    tools = TextsField(_("tools"), help_text=_("Leave empty for all. Those that are named count together."))
    role = models.ForeignKey(
        Role,
        models.CASCADE,
        null=True,
        blank=True,
        related_name="limits",
        verbose_name=_("only for role"),
        help_text=_("Leave empty for everyone."),
    )
    each = models.CharField(
        _("counted for"),
        max_length=8,
        choices=[
            (CountedFor.TOKEN.value, _("each token")),
            (CountedFor.MEMBER.value, _("each member")),
            (CountedFor.ALL.value, _("all together")),
        ],
        default=CountedFor.MEMBER.value,
    )
    calls = models.PositiveIntegerField(_("calls"), null=True, blank=True, validators=[MinValueValidator(1)])
    per = models.CharField(
        _("per"),
        max_length=8,
        choices=[("second", _("second")), ("minute", _("minute")), ("hour", _("hour")), ("day", _("day"))],
        default="minute",
    )
    result_tokens = models.PositiveBigIntegerField(
        _("or result tokens a day"), null=True, blank=True, validators=[MinValueValidator(1)]
    )

    policy_part_owners = ("server",)

    class Meta:
        verbose_name = _("limit")
        verbose_name_plural = _("limits")
        ordering = ["pk"]

    def __str__(self) -> str:
        amount = f"{self.calls}/{self.per}" if self.calls else f"{self.result_tokens} tokens/day"
        parts = [f"{self.role}:" if self.role else "", str(self.server or ALL_SERVERS), ", ".join(self.tools), amount]
        return " ".join(filter(None, parts))

    def clean(self) -> None:
        if (self.calls is None) == (self.result_tokens is None):
            raise ValidationError(_("Give either a number of calls or a daily budget of result tokens."))
        if self.result_tokens and self.per not in ("minute", "day"):
            raise ValidationError({"per": _("A budget is for a day.")})
        self.clean_names()

    def get_sections(self, field: str, text: str) -> tuple[str, ...]:
        return SECTIONS


class Usage(models.Model):
    counter = models.CharField(primary_key=True, max_length=80)
    amount = models.BigIntegerField()
    until = models.FloatField()
