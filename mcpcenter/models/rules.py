"""These tables hold the rules on arguments, the limits on calls, and how much of each limit is used."""

from collections.abc import Iterable

from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.utils.translation import gettext_lazy as _
from django_stubs_ext import StrOrPromise

from mcpcenter.models.base import TextsField
from mcpcenter.models.name_errors import NameFlag
from mcpcenter.models.roles import ALL_SERVERS, MAX_APPROVALS, PATTERNS_HELP, Role
from mcpcenter.models.servers import Server
from mcpcenter.models.tool_name_checks import ToolNamingModel
from mcpcenter.models.tools import Tool
from mcpcenter.policy.limits import CountedFor
from mcpcenter.policy.rules.argument_paths import parse_argument_path, schema_has_argument
from mcpcenter.policy.rules.registry import RULE_KINDS, build_check
from mcpcenter.policy.rules.violations import RuleCheck
from mcpcenter.policy.tools.definition import Definition
from mcpcenter.policy.tools.name_matching import ToolDirectory, build_either_name_matcher, split_names
from mcpcenter.policy.types import SECTIONS, ToolKind


def list_rule_kind_choices() -> list[tuple[str, StrOrPromise]]:
    """Return each kind's name and label. Migrations record only this function, so a new kind needs no migration."""
    return [(kind.name, _(kind.label)) for kind in RULE_KINDS.values()]


def build_check_or_reject(kind: str, settings: object) -> RuleCheck:
    """Return the check for a kind and its settings. Raise ValidationError if they do not fit together."""
    try:
        return build_check(kind, settings)
    except (ValueError, KeyError) as error:
        raise ValidationError({"kind": _("Its settings are not valid (%(cause)s).") % {"cause": error}}) from None


class Rule(ToolNamingModel):
    """A rule checks one argument of some of a server's tools, and refuses or holds a call that fails."""

    audit_name = "rule"

    class Otherwise(models.TextChoices):
        """These are the things that can happen to a call that fails the rule."""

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
    kind = models.CharField(_("must be"), max_length=16, choices=list_rule_kind_choices)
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
        if not (self.server_id and self.argument and self.kind in RULE_KINDS):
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
        if not added:
            return
        if error := self._describe_missing_argument(added, self.server.tools.select_related("reviewed", "seen")):
            raise ValidationError({"argument": error})

    def list_flags(self, directory: ToolDirectory) -> list[NameFlag]:
        """Add a flag if the argument no longer exists. For many rules, use `prefetch_rule_tools` first."""
        flags = super().list_flags(directory)
        error = self._describe_missing_argument(self.tools, self.server.tools.all())
        return [*flags, NameFlag(error)] if error else flags

    def _describe_missing_argument(self, entries: list[str], tools: Iterable[Tool]) -> str:
        """Say which of the named tools lacks the argument, or return an empty string.

        A pattern may match tools that lack it, as long as it also matches one that may have it.
        """
        matcher = build_either_name_matcher(entries)
        steps = parse_argument_path(self.argument)
        exact_names = {name for entry in entries for name in (entry, *split_names(entry))}
        matched = [
            tool
            for tool in tools
            if tool.kind == ToolKind.TOOL and matcher.covers(self.server.slug, tool.name, tool.exposed_name)
        ]
        lacking: list[tuple[Tool, Definition]] = []
        for tool in matched:
            stored = tool.seen or tool.reviewed
            if stored is None or stored.parsed.error:
                continue
            if not schema_has_argument(stored.parsed.body.get("inputSchema") or {}, steps):
                lacking.append((tool, stored.parsed))
        for tool, definition in lacking:
            if exact_names & {tool.name, tool.exposed_name} or len(lacking) == len(matched):
                known = ", ".join(definition.schema.properties) or "-"
                details = {"tool": tool.name, "argument": self.argument, "known": known}
                return str(_('%(tool)s has no argument "%(argument)s". It has: %(known)s.')) % details
        return ""


class Limit(ToolNamingModel):
    """A limit caps the calls in a period or, as a budget, the result tokens in a day."""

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
    """This is how much one counter of a limit has counted, in the window that ends at `until`."""

    counter = models.CharField(primary_key=True, max_length=80)  # An encoded `CounterKey`.
    amount = models.BigIntegerField()
    until = models.FloatField()
