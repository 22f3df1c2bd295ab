"""Registered MCP servers, and what was last heard from them."""

import re
from collections.abc import Iterator

from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator, RegexValidator
from django.db import models
from django.utils.translation import gettext_lazy as _
from django_stubs_ext import StrOrPromise

from mcpcenter.models.base import PairsField, Recorded, TextsField
from mcpcenter.models.users import User
from mcpcenter.policy.credentials import REFERENCE, is_web_url
from mcpcenter.policy.definition import digest
from mcpcenter.policy.names import RESERVED_SERVERS
from mcpcenter.upstream.endpoint import Transport

ADDRESS_FIELDS = ("transport", "url", "headers", "command", "env", "local")
CONNECTION_FIELDS = (*ADDRESS_FIELDS, "timeout")
HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


def validate_web_url(text: str) -> None:
    if not is_web_url(text):
        raise ValidationError(_("This must be an http:// or https:// address."))


class Server(Recorded):
    slug = models.CharField(
        _("name"),
        max_length=24,
        unique=True,
        validators=[
            RegexValidator(
                r"\A[a-z][a-z0-9_-]*\Z", _("Start with a letter, and use only a-z, digits, hyphens and underscores.")
            )
        ],
        help_text=_("Short and lower-case. It begins the name of every tool, and cannot be changed."),
    )
    title = models.CharField(_("title"), max_length=120, blank=True)
    description = models.TextField(_("description"), max_length=2000, blank=True)
    docs = models.CharField(_("docs link"), max_length=500, blank=True, validators=[validate_web_url])
    owner = models.ForeignKey(
        User,
        models.SET_NULL,
        null=True,
        blank=True,
        related_name="servers",
        verbose_name=_("owner"),
        help_text=_("Grades the server's tools, and sees its calls."),
    )
    transport = models.CharField(
        _("transport"),
        max_length=8,
        choices=[
            (Transport.HTTP.value, _("Streamable HTTP")),
            (Transport.SSE.value, _("SSE (legacy)")),
            (Transport.STDIO.value, _("stdio (a command)")),
        ],
        blank=True,
    )
    url = models.CharField(_("URL"), max_length=2000, blank=True, validators=[validate_web_url])
    headers = PairsField(_("headers"))
    command = TextsField(_("command"))
    env = PairsField(_("environment"))
    local = models.BooleanField(
        _("local"), default=False, help_text=_("It runs on each member's own machine; the center never starts it.")
    )
    enabled = models.BooleanField(_("enabled"), default=True, help_text=_("Nobody can call a stopped server."))
    timeout = models.PositiveIntegerField(
        _("timeout (s)"), default=300, validators=[MinValueValidator(1), MaxValueValidator(3600)]
    )
    # Patterns from a policy file, by section, that wait for the first discovery.
    first_grades = models.JSONField(default=dict, blank=True, editable=False)
    first_discovered_at = models.DateTimeField(null=True, blank=True, editable=False)

    unrecorded = ("first_discovered_at",)
    fixed = ("slug",)
    outside_policy = frozenset({"title", "description", "docs", "owner", "first_grades"})

    class Meta:
        verbose_name = _("server")
        verbose_name_plural = _("servers")
        ordering = ["slug"]

    def __str__(self) -> str:
        return self.slug

    def clean(self) -> None:
        self.transport = self.transport or self.usual_transport
        if problems := dict(self._problems()):
            raise ValidationError(problems)

    def _problems(self) -> Iterator[tuple[str, StrOrPromise]]:
        if self.slug in RESERVED_SERVERS:
            yield "slug", _("This name is kept for the center's own tools.")
        if bool(self.url) == bool(self.command):
            yield "url", _("Give either a URL or a command.")
        elif (self.transport == Transport.STDIO) != bool(self.command):
            yield "transport", _("stdio goes with a command; HTTP and SSE go with a URL.")
        if self.command and self.headers:
            yield "headers", _("Headers go with a URL; a command takes environment variables.")
        if self.url and self.env:
            yield "env", _("Environment variables go with a command; a URL takes headers.")
        for name, value in self.headers.items():
            if not HEADER_NAME.fullmatch(name) or re.search(r"[\r\n]", value):
                yield "headers", _('"%(name)s" is not a valid header.') % {"name": name}
        for name in self.env:
            if not re.fullmatch(r"[^=\s]+", name):
                yield "env", _('"%(name)s" is not a valid variable name.') % {"name": name}

    @property
    def usual_transport(self) -> str:
        return (Transport.STDIO if self.command else Transport.HTTP).value

    @property
    def server_slug(self) -> str:
        return self.slug

    @property
    def address(self) -> str:
        return digest([getattr(self, field) for field in ADDRESS_FIELDS])

    @property
    def secret_names(self) -> set[str]:
        texts = [self.url, *self.command, *self.headers.values(), *self.env.values()]
        return {name for text in texts for name in REFERENCE.findall(text)}


class Health(models.Model):
    """The result of one look at a server."""

    server = models.ForeignKey(Server, models.CASCADE, related_name="checks")
    at = models.DateTimeField(auto_now_add=True)
    cause = models.CharField(max_length=32, blank=True)  # Empty when all was well.
    detail = models.TextField(blank=True)

    class Meta:
        get_latest_by = "pk"
