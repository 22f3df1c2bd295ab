"""This module stores the tokens with which hosts and programs act for a member."""

import hashlib
from collections.abc import Collection
from datetime import datetime, timedelta

from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.db.models import F, Q
from django.utils.timezone import now
from django.utils.translation import gettext_lazy as _

from mcpcenter.hosts.supported_hosts import HOSTS
from mcpcenter.models.base import TextsField
from mcpcenter.models.roles import PATTERNS_HELP, SEARCH_HELP, Role
from mcpcenter.models.servers import Server
from mcpcenter.models.tool_directory import load_tool_directory
from mcpcenter.models.tool_name_resolution import AccessGrantingModel
from mcpcenter.models.tools import Tool
from mcpcenter.models.users import User
from mcpcenter.policy.patterns import is_pattern
from mcpcenter.policy.skill_expressions import SKILLS_SERVER
from mcpcenter.policy.tools.name_matching import EXPOSED_NAME, KnownTool, NameScope, ToolDirectory
from mcpcenter.policy.types import GRANT_SECTIONS, ToolKind, ToolState

DEFAULT_TOKEN_LIFETIME = timedelta(days=90)


def hash_token(text: str) -> str:
    """Return the hash under which a token or a link is stored. They are long and random, so a fast one is enough."""
    return hashlib.sha256(text.encode()).hexdigest()


def default_expiry() -> datetime:
    return now() + DEFAULT_TOKEN_LIFETIME


def host_choices() -> list[tuple[str, str]]:
    return [(host.name, host.title) for host in HOSTS.values()]


class Token(AccessGrantingModel):
    """A token lets a host, a program or the client act for a member. Only its hash is stored."""

    audit_name = "token"

    class Kind(models.TextChoices):
        """A host token calls tools, an API token has console powers, and a client token signs the client in."""

        HOST = "host", _("host token")
        API = "api", _("API token")
        CLIENT = "client", _("client token")

    class State(models.TextChoices):
        """A token's state is not stored, but follows from when it expires or was revoked."""

        LIVE = "live", _("live")
        EXPIRED = "expired", _("expired")
        REVOKED = "revoked", _("revoked")

    member = models.ForeignKey(User, models.CASCADE, related_name="tokens", verbose_name=_("member"))
    kind = models.CharField(
        _("kind"),
        max_length=8,
        choices=Kind,
        default=Kind.HOST,
        help_text=_("A host token calls tools. An API token has your console powers, and cannot call tools."),
    )
    # The client token that made it. Revoking that one, as for a lost machine, revokes this one too.
    parent = models.ForeignKey("self", models.CASCADE, null=True, blank=True, editable=False, related_name="made")
    host = models.CharField(_("host"), max_length=32, choices=host_choices, blank=True)
    name = models.CharField(_("name"), max_length=80, blank=True, help_text=_("Such as the machine that it is for."))
    hash = models.CharField(max_length=64, unique=True, editable=False)
    hint = models.CharField(_("begins with"), max_length=12, editable=False)
    roles = TextsField(_("only these roles"))
    servers = TextsField(_("only these servers"))
    tools = TextsField(_("only these tools"), help_text=PATTERNS_HELP)
    search = models.BooleanField(_("search mode"), default=False, help_text=SEARCH_HELP)
    pinned = TextsField(_("pinned tools"), help_text=PATTERNS_HELP)
    wait_seconds = models.PositiveIntegerField(
        _("wait (s)"),
        null=True,
        blank=True,
        validators=[MinValueValidator(1), MaxValueValidator(3600)],
        help_text=_("How long its host waits before it gets a ticket. Raise it only for a host that is patient."),
    )
    created_at = models.DateTimeField(_("made"), default=now, editable=False)
    expires_at = models.DateTimeField(_("expires"), default=default_expiry)
    revoked_at = models.DateTimeField(_("revoked"), null=True, blank=True, editable=False)
    last_used_at = models.DateTimeField(_("last used"), null=True, blank=True, editable=False)

    unrecorded_fields = ("hash", "last_used_at")
    policy_part_owners = ("self",)
    name_fields = ("tools", "pinned")
    default_reading = EXPOSED_NAME
    usable_tool_ids: Collection[int] = ()  # The ids of what its member may use, which only the policy can say.

    class Meta:
        verbose_name = _("token")
        verbose_name_plural = _("tokens")

    def __str__(self) -> str:
        return f"{self.name or self.host or self.kind} ({self.hint}…)"

    def clean(self) -> None:
        if self.expires_at and self.expires_at <= now():
            raise ValidationError({"expires_at": _("This lies in the past.")})
        if not self.is_host and (self.roles or self.servers or self.tools):
            raise ValidationError(_("Only a host token can be narrowed."))
        known_names = {
            "roles": Role.objects.values_list("name", flat=True),
            "servers": Server.objects.values_list("slug", flat=True),
        }
        for field, known in known_names.items():
            for name in getattr(self, field):
                if name not in known:
                    raise ValidationError({field: _('"%(name)s" does not exist.') % {"name": name}})
        if self.member_id:  # A form checks the token once before it has a member.
            self.clean_names()
            self._check_tools_are_on_its_servers()

    def _check_tools_are_on_its_servers(self) -> None:
        """Refuse an exact name that a new token could never use, since a token cannot be edited afterwards."""
        if not (self._state.adding and self.servers and self.tools):
            return
        directory = self.load_own_directory()
        for name in self.tools:
            tools = self.get_scope("tools", name, directory).find_offered_matches(name, self.get_reading("tools", name))
            if not tools or is_pattern(name):
                continue
            if reason := self.explain_exclusion(name, tools):
                raise ValidationError({"tools": reason})

    def explain_exclusion(self, text: str, tools: list[KnownTool]) -> str:
        servers = {tool.server for tool in tools}
        if not self.servers or servers.intersection([*self.servers, SKILLS_SERVER]):
            return ""
        message = _('"%(name)s" has no effect, because it is on %(servers)s, and the token is only for %(allowed)s.')
        return str(message % {"name": text, "servers": ", ".join(sorted(servers)), "allowed": ", ".join(self.servers)})

    def gives_access(self, field: str) -> bool:
        return field == "tools"

    def choose_reading(self, text: str, scope: NameScope) -> str:
        return scope.choose_token_reading(text)

    def get_sections(self, field: str, text: str) -> tuple[str, ...]:
        return GRANT_SECTIONS if field == "tools" else ("tools", "skills")

    def load_own_directory(self) -> ToolDirectory:
        """Read only the names that the member may know: the catalogue's, and those of what they use or own."""
        graded = Tool.objects.filter(kind=ToolKind.TOOL).exclude(grade="").exclude(seen=None).exclude(reviewed=None)
        changed = graded.exclude(reviewed=F("seen")).select_related("reviewed", "seen")
        listed = graded.exclude(pk__in=[tool.pk for tool in changed if tool.state is ToolState.SUSPENDED])
        known = Q(pk__in=listed) | Q(pk__in=self.usable_tool_ids) | Q(server__owner=self.member_id)
        return load_tool_directory(Tool.objects.filter(known))

    @property
    def is_host(self) -> bool:
        return self.kind == self.Kind.HOST

    @property
    def state(self) -> State:
        if self.revoked_at:
            return self.State.REVOKED
        return self.State.LIVE if now() < self.expires_at else self.State.EXPIRED


class OAuthLink(models.Model):
    """This joins a host token to the family of OAuth refresh tokens that its host holds."""

    token = models.OneToOneField(Token, models.CASCADE, primary_key=True, related_name="oauth")
    family = models.UUIDField(unique=True)
    path = models.CharField(max_length=200)  # The gateway's address for which it was given.
