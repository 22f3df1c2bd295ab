"""This module stores roles, with their members, their grants and their rights to approve."""

from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, RegexValidator
from django.db import models
from django.db.models import Q
from django.utils.translation import gettext_lazy as _

from mcpcenter.models.base import GRADES, AuditedModel, TextsField
from mcpcenter.models.name_errors import format_tool_list
from mcpcenter.models.servers import Server
from mcpcenter.models.tool_name_checks import ToolNamingModel
from mcpcenter.models.tool_name_resolution import AccessGrantingModel
from mcpcenter.models.users import User
from mcpcenter.policy.skill_expressions import SKILLS_SERVER
from mcpcenter.policy.tools.name_matching import KnownTool, NameScope, ToolDirectory, format_exposed_prefix
from mcpcenter.policy.types import GRADE_RANKS, GRANT_SECTIONS, Grade

ALL_SERVERS = "*"
MAX_APPROVALS = 5
PLAIN_NAME_VALIDATOR = RegexValidator(r"\A\w[\w.-]*\Z", _("Use letters, digits, dots, hyphens and underscores."))
SEARCH_HELP = _("Hosts list only the pinned tools, and find the others with center_find.")
PATTERNS_HELP = _("The server's own names, or those that hosts see; * stands for any text.")


class Role(ToolNamingModel):
    """A role is a named group of members, to which tools and rights to approve are granted."""

    audit_name = "role"

    name = models.CharField(
        _("name"),
        max_length=64,
        unique=True,
        validators=[PLAIN_NAME_VALIDATOR],
        help_text=_("It stands in the address of the role's config, and cannot be changed."),
    )
    description = models.CharField(_("description"), max_length=500, blank=True)
    search = models.BooleanField(_("search mode"), default=False, help_text=SEARCH_HELP)
    pinned = TextsField(_("pinned tools"), help_text=PATTERNS_HELP)

    immutable_fields = ("name",)
    non_policy_fields = frozenset({"description"})
    name_fields = ("pinned",)

    class Meta:
        verbose_name = _("role")
        verbose_name_plural = _("roles")
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def clean(self) -> None:
        self.clean_names()

    def get_sections(self, field: str, text: str) -> tuple[str, ...]:
        return ("tools", "skills")


class Membership(AuditedModel):
    """This makes a user a member of a role, for good or until it expires."""

    audit_name = "membership"

    class Source(models.TextChoices):
        """A membership was either given by hand or mapped from a group at a sign-in provider."""

        MANUAL = "manual", _("manual")
        PROVIDER = "provider", _("sign-in provider")

    role = models.ForeignKey(Role, models.CASCADE, related_name="memberships", verbose_name=_("role"))
    member = models.ForeignKey(User, models.CASCADE, related_name="memberships", verbose_name=_("member"))
    source = models.CharField(_("source"), max_length=16, choices=Source, default=Source.MANUAL, editable=False)
    expires_at = models.DateTimeField(_("expires"), null=True, blank=True)

    policy_part_owners = ("member",)

    class Meta:
        verbose_name = _("member")
        verbose_name_plural = _("members")
        constraints = [
            models.UniqueConstraint(
                fields=["role", "member"],
                name="one_membership",
                violation_error_message=_("This user is a member already."),
            )
        ]

    def __str__(self) -> str:
        return f"{self.role}: {self.member}"


class Grant(AccessGrantingModel):
    """A grant allows or denies tools to a role or to one member, by server, grade or name."""

    audit_name = "grant"

    role = models.ForeignKey(Role, models.CASCADE, null=True, blank=True, related_name="grants", verbose_name=_("role"))
    member = models.ForeignKey(
        User, models.CASCADE, null=True, blank=True, related_name="grants", verbose_name=_("member")
    )
    server = models.ForeignKey(
        Server, models.CASCADE, null=True, blank=True, related_name="grants", verbose_name=_("server")
    )
    up_to = models.CharField(_("up to grade"), max_length=8, choices=GRADES, blank=True)
    tools = TextsField(_("tools"), help_text=PATTERNS_HELP)
    resources = TextsField(_("resources"), help_text=PATTERNS_HELP)
    prompts = TextsField(_("prompts"), help_text=PATTERNS_HELP)
    skills = TextsField(_("skills"))
    deny = models.BooleanField(_("deny"), default=False, help_text=_("Any deny beats every allow."))
    approvals = models.PositiveSmallIntegerField(
        _("approvals"),
        null=True,
        blank=True,
        validators=[MaxValueValidator(MAX_APPROVALS)],
        help_text=_("Leave empty for the grade's own number."),
    )
    expires_at = models.DateTimeField(_("expires"), null=True, blank=True)

    policy_part_owners = ("role", "member")
    name_fields = GRANT_SECTIONS

    class Meta:
        verbose_name = _("grant")
        verbose_name_plural = _("grants")
        constraints = [
            models.CheckConstraint(
                condition=Q(role__isnull=True, member__isnull=False) | Q(role__isnull=False, member__isnull=True),
                name="one_grantee",
                violation_error_message=_("A grant is to a role or to one member."),
            )
        ]

    def __str__(self) -> str:
        return f"{self.role or self.member}: {self.extent}"

    @property
    def extent(self) -> str:
        """Return a short description of what is granted or denied, such as "orders ≤ low, refund"."""
        limits = [f"≤ {self.up_to}"] if self.up_to else []
        limits += [name for names in self.names.values() for name in names]
        prefix = "deny " if self.deny else ""
        target = "skills" if self.skills else self.server or ALL_SERVERS
        return f"{prefix}{target} {', '.join(limits)}".strip()

    def clean(self) -> None:
        if self.deny and (self.up_to or self.approvals is not None):
            raise ValidationError(
                _("A deny names tools, or nothing for the whole server. It has no grade or approvals.")
            )
        if self.skills and (self.server_id or len(self.names) > 1 or self.approvals is not None):
            raise ValidationError(_("A grant of skills names no server, tools or approvals. Grant the steps apart."))
        if not (self.deny or self.up_to or self.names):
            raise ValidationError(_("Say what is granted: a grade to go up to, or tools by name."))
        self.clean_names()

    @property
    def name_context(self) -> object:
        return self.server_id, self.deny

    def gives_access(self, field: str) -> bool:
        return not self.deny

    def explain_exclusion(self, text: str, tools: list[KnownTool]) -> str:
        if not self.up_to:
            return ""
        max_rank = GRADE_RANKS[Grade(self.up_to)]
        if any(not tool.grade or GRADE_RANKS[Grade(tool.grade)] <= max_rank for tool in tools):
            return ""
        message = _('"%(name)s" has no effect, because the grant goes only up to %(grade)s. Graded higher: %(tools)s.')
        return str(message % {"name": text, "grade": self.get_up_to_display(), "tools": format_tool_list(tools)})

    def get_scope(self, field: str, text: str, directory: ToolDirectory) -> NameScope:
        if field == "skills":
            return directory.get_scope(SKILLS_SERVER, ("skills",))
        with_skills = field == "tools" and self.denies_as_skill(text)
        return directory.get_scope(self.server_slug, (field, "skills") if with_skills else (field,))

    def denies_as_skill(self, text: str) -> bool:
        """Return whether an entry of `tools` also denies skills, which hosts list among the tools."""
        return self.deny and self.server_id is None and text.startswith(format_exposed_prefix(SKILLS_SERVER))

    @property
    def names(self) -> dict[str, list[str]]:
        """Return the grant's lists of names by section, without the empty ones."""
        return {section: names for section in GRANT_SECTIONS if (names := getattr(self, section))}


class Approver(AccessGrantingModel):
    """This gives a role the right to approve calls to a server, or to some of its tools."""

    audit_name = "approver"

    role = models.ForeignKey(Role, models.CASCADE, related_name="approves", verbose_name=_("role"))
    server = models.ForeignKey(
        Server, models.CASCADE, null=True, blank=True, related_name="approvers", verbose_name=_("server")
    )
    tools = TextsField(
        _("tools"), help_text=_("Leave empty for the whole server. Roles that name a tool take it over.")
    )

    policy_part_owners = ("role",)

    class Meta:
        verbose_name = _("right to approve")
        verbose_name_plural = _("approves calls to")

    def __str__(self) -> str:
        return f"{self.role}: {self.server or ALL_SERVERS} {', '.join(self.tools)}".strip()

    def clean(self) -> None:
        self.clean_names()
