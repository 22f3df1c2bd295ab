"""This module stores the registered MCP servers, and validates their settings."""

import re
from collections.abc import Iterator

from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator, RegexValidator
from django.db import models
from django.utils.translation import gettext_lazy as _
from django_stubs_ext import StrOrPromise

from mcpcenter.models.base import AuditedModel, PairsField, TextsField
from mcpcenter.models.name_errors import MAX_LISTED_CHOICES
from mcpcenter.models.users import User
from mcpcenter.policy.credentials.connection_settings import (
    CHOOSABLE_VERDICTS,
    extract_settings,
    filter_valid_choices,
    find_values,
    flatten_settings,
)
from mcpcenter.policy.credentials.references import (
    MODIFIED_REFERENCE,
    MODIFIERS,
    SECRET_REFERENCE,
    SHARED_MODIFIER,
    is_web_url,
    list_modifiers,
)
from mcpcenter.policy.masks import pii
from mcpcenter.policy.tools.definition import hash_json
from mcpcenter.policy.tools.names_for_hosts import RESERVED_SERVERS
from mcpcenter.upstream.endpoint import Transport

ADDRESS_FIELDS = ("transport", "url", "headers", "command", "env", "local")
SANDBOX_FIELDS = ("sandbox", "folders", "read_folders", "memory_mib")
NETWORK_FIELDS = ("ca_file", "proxy", "send_identity")
LIMIT_FIELDS = ("timeout", "concurrency", "retries", "shared", "max_sessions", "sampling", "p95_limit_ms")
GUARD_FIELDS = ("max_result_chars", "max_images", "max_image_kib", "mask", "mask_patterns", "keep_results_minutes")
OAUTH_FIELDS = ("oauth_client_id", "oauth_client_secret", "oauth_token_url", "oauth_authorize_url", "oauth_scope")
AUTH_FIELDS = ("auth", *OAUTH_FIELDS)
CONNECTION_FIELDS = (
    *ADDRESS_FIELDS,
    "treat_as",
    *AUTH_FIELDS,
    *SANDBOX_FIELDS,
    *NETWORK_FIELDS,
    *LIMIT_FIELDS,
    *GUARD_FIELDS,
)
MIN_PAGE_CHARS = 100
HEADER_NAME_PATTERN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


class ServerAuth(models.TextChoices):
    """These are the answers to whose credential a server gets."""

    SHARED = "", _("Shared: what its settings hold")
    CLIENT = "client_credentials", _("Shared: OAuth client credentials")
    PERSONAL = "personal", _("Each member's own: a value that they enter")
    OAUTH = "oauth", _("Each member's own: an account that they connect by OAuth")


PERSONAL_AUTH_KINDS = (ServerAuth.PERSONAL, ServerAuth.OAUTH)


def validate_web_url(text: str) -> None:
    if not is_web_url(text):
        raise ValidationError(_("This must be an http:// or https:// address."))


def validate_page_size(characters: int) -> None:
    if 0 < characters < MIN_PAGE_CHARS:
        raise ValidationError(
            _("A page holds at least %(least)d characters; 0 turns paging off.") % {"least": MIN_PAGE_CHARS}
        )


class Server(AuditedModel):
    """This is a registered MCP server: how it is reached, and the limits and guards on its calls."""

    audit_name = "server"

    slug = models.CharField(
        _("name"),
        max_length=24,
        unique=True,
        validators=[
            RegexValidator(
                r"\A[a-z][a-z0-9_-]*\Z", _("Start with a letter, and use only a-z, digits, hyphens and underscores.")
            )
        ],
        help_text=_("It begins every tool's name, so hosts need it in a-z. It cannot be changed; the title is free."),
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
    # By place, the values that a person has declared a secret or a setting, whatever they look like.
    treat_as = PairsField(_("secrets and settings"))
    local = models.BooleanField(
        _("local"), default=False, help_text=_("It runs on each member's own machine; the center never starts it.")
    )
    auth = models.CharField(_("credential"), max_length=24, choices=ServerAuth, blank=True, default="")
    oauth_client_id = models.CharField(
        _("client id"), max_length=500, blank=True, help_text=_("Leave empty if the server lets clients register.")
    )
    oauth_client_secret = models.CharField(_("client secret"), max_length=500, blank=True)
    oauth_token_url = models.CharField(_("token URL"), max_length=500, blank=True, validators=[validate_web_url])
    oauth_authorize_url = models.CharField(
        _("authorization URL"), max_length=500, blank=True, validators=[validate_web_url]
    )
    oauth_scope = models.CharField(_("scope"), max_length=500, blank=True)
    enabled = models.BooleanField(_("enabled"), default=True, help_text=_("Nobody can call a stopped server."))
    timeout = models.PositiveIntegerField(
        _("timeout (s)"), default=300, validators=[MinValueValidator(1), MaxValueValidator(3600)]
    )
    concurrency = models.PositiveIntegerField(
        _("calls at once"), default=512, validators=[MinValueValidator(1), MaxValueValidator(10_000)]
    )
    retries = models.PositiveSmallIntegerField(
        _("retries"), default=0, validators=[MaxValueValidator(3)], help_text=_("Only for tools graded low.")
    )
    shared = models.BooleanField(
        _("shared"), default=False, help_text=_("All members use one session, and see whatever state it keeps.")
    )
    max_sessions = models.PositiveIntegerField(
        _("most sessions"),
        null=True,
        blank=True,
        validators=[MinValueValidator(1), MaxValueValidator(100_000)],
        help_text=_("By default 32 processes, or 1,024 sessions at a URL."),
    )
    sampling = models.BooleanField(
        _("sampling"), default=False, help_text=_("It may have the host's model answer prompts of its own.")
    )
    send_identity = models.BooleanField(
        _("send identity"), default=False, help_text=_("It gets the member's name and the approval's id as headers.")
    )
    ca_file = models.CharField(
        _("CA file"), max_length=500, blank=True, help_text=_("A private CA's PEM file on the center's machine.")
    )
    proxy = models.CharField(_("HTTP proxy"), max_length=500, blank=True, validators=[validate_web_url])
    sandbox = models.BooleanField(
        _("sandbox"), default=True, help_text=_("Without it, the process can read the center's keys and secrets.")
    )
    folders = TextsField(_("writable folders"))
    read_folders = TextsField(
        _("read-only folders"), help_text=_("Its program, and paths in its command, are readable anyway.")
    )
    memory_mib = models.PositiveIntegerField(
        _("memory limit (MiB)"), default=2048, validators=[MinValueValidator(32), MaxValueValidator(1 << 20)]
    )
    max_result_chars = models.PositiveIntegerField(
        _("page size"),
        default=20_000,
        validators=[validate_page_size],
        help_text=_("A longer result comes in pages of this many characters. 0 turns paging off."),
    )
    max_images = models.PositiveSmallIntegerField(_("most images in a result"), null=True, blank=True)
    max_image_kib = models.PositiveIntegerField(_("largest image (KiB)"), null=True, blank=True)
    mask = TextsField(_("personal data to mask"))
    mask_patterns = TextsField(_("own patterns to mask"), help_text=_("RE2 expressions."))
    keep_results_minutes = models.PositiveIntegerField(
        _("keep full results (minutes)"),
        default=0,
        validators=[MaxValueValidator(24 * 60)],
        help_text=_("Encrypted, for its owner and auditors to read."),
    )
    p95_limit_ms = models.PositiveIntegerField(_("alert when p95 is over (ms)"), default=2000)
    # Patterns from a policy file, by section, that wait for the first discovery.
    first_grades = models.JSONField(default=dict, blank=True, editable=False)
    first_discovered_at = models.DateTimeField(null=True, blank=True, editable=False)

    unrecorded_fields = ("first_discovered_at",)
    immutable_fields = ("slug",)
    policy_part_owners = ("self",)
    credential_fields = ("oauth_client_secret",)
    non_policy_fields = frozenset({"title", "description", "docs", "owner", "first_grades", "treat_as"})

    class Meta:
        verbose_name = _("server")
        verbose_name_plural = _("servers")
        ordering = ["slug"]

    def __str__(self) -> str:
        return self.slug

    def clean(self) -> None:
        self.transport = self.transport or self.default_transport
        for iter_errors in (self._iter_connection_errors, self._iter_auth_errors, self._iter_secret_errors):
            if errors := dict(iter_errors()):
                raise ValidationError(errors)

    def _iter_secret_errors(self) -> Iterator[tuple[str, StrOrPromise]]:
        for (field, _key), text in flatten_settings(extract_settings(self)).items():
            for written in MODIFIED_REFERENCE.findall(text):
                reference = SECRET_REFERENCE.fullmatch(written)
                if reference is None:
                    message = _("%(reference)s has an unknown filter. Choose from: %(names)s.")
                    yield field, message % {"reference": written, "names": ", ".join(MODIFIERS)}
                elif self.local and SHARED_MODIFIER in list_modifiers(reference):
                    yield field, _("A local server always takes each member's own values for its secrets.")
        values = find_values(extract_settings(self)) if self.treat_as else []
        places = [value.place for value in values]
        for place in self.treat_as.keys() - filter_valid_choices(self.treat_as, values).keys():
            if self.treat_as[place] not in CHOOSABLE_VERDICTS:
                message = _('%(place)s can be treated as "secret" or as "setting".')
            elif place in places:
                message = _("%(place)s refers to a secret. To make it a setting, type its value there.")
            else:
                message = _("The server has no value at %(place)s. Choose from: %(names)s.")
            yield "treat_as", message % {"place": place, "names": ", ".join(places[:MAX_LISTED_CHOICES])}

    def _iter_auth_errors(self) -> Iterator[tuple[str, StrOrPromise]]:
        if self.auth and self.local:
            yield "auth", _("A local server always takes each member's own values for its secrets.")
        if self.auth in PERSONAL_AUTH_KINDS and self.shared:
            yield "shared", _("Members who each have their own credential cannot share a session.")
        if self.auth == ServerAuth.PERSONAL and not self.personal_secret_names:
            yield "auth", _("Write ${secret:NAME} in a header or variable, where each member's value goes.")
        if self.auth not in (ServerAuth.CLIENT, ServerAuth.OAUTH):
            if any(getattr(self, field) for field in OAUTH_FIELDS):
                yield "auth", _("The OAuth settings go with a credential by OAuth.")
            return
        has_authorization_header = any(name.lower() == "authorization" for name in self.headers)
        if self.command or SECRET_REFERENCE.search(self.url) or has_authorization_header:
            yield "auth", _("OAuth goes with a URL that holds no secret, and with no Authorization header.")
        needed = ["oauth_client_id", "oauth_token_url"]
        needed += ["oauth_client_secret" if self.auth == ServerAuth.CLIENT else "oauth_authorize_url"]
        # A secret is sent only to an address that an administrator gave, never to one that the server names.
        if self.auth == ServerAuth.CLIENT or any(getattr(self, field) for field in (*needed, "oauth_client_secret")):
            for field in needed:
                if not getattr(self, field):
                    yield field, _("%(key)s is needed.") % {"key": field}

    def _iter_connection_errors(self) -> Iterator[tuple[str, StrOrPromise]]:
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
            if not HEADER_NAME_PATTERN.fullmatch(name) or re.search(r"[\r\n]", value):
                yield "headers", _('"%(name)s" is not a valid header.') % {"name": name}
        for field in ("folders", "read_folders"):
            for folder in getattr(self, field):
                if not folder.startswith("/") or ".." in folder.split("/") or not folder.strip("/."):
                    yield field, _('"%(name)s" must be the full path of a folder below /.') % {"name": folder}
        if not set(self.mask) <= pii.PII_KINDS.keys():
            yield "mask", _("Choose from: %(names)s.") % {"names": ", ".join(pii.PII_KINDS)}
        try:
            pii.build_pii_replacers([], self.mask_patterns, "")
        except ValueError as error:
            yield "mask_patterns", _("Its settings are not valid (%(cause)s).") % {"cause": error}
        for name in self.env:
            if not re.fullmatch(r"[^=\s]+", name):
                yield "env", _('"%(name)s" is not a valid variable name.') % {"name": name}

    @property
    def default_transport(self) -> str:
        return (Transport.STDIO if self.command else Transport.HTTP).value

    @property
    def session_cap(self) -> int:
        """Return the most sessions that the server may have, with the default for its transport filled in."""
        return self.max_sessions or (32 if self.command else 1024)

    @property
    def server_slug(self) -> str:
        return self.slug

    @property
    def address(self) -> str:
        """Return a digest of the settings that decide where calls go. Approvals are bound to it."""
        return hash_json(
            [getattr(self, field) for field in (*ADDRESS_FIELDS, *AUTH_FIELDS, *SANDBOX_FIELDS, *NETWORK_FIELDS)]
        )

    @property
    def stopped(self) -> bool:
        return not self.enabled

    @stopped.setter
    def stopped(self, value: bool) -> None:
        self.enabled = not value

    @property
    def secret_names(self) -> set[str]:
        """Return the names of all the secrets that the server's settings refer to."""
        return self.address_secret_names | set(SECRET_REFERENCE.findall(self.proxy + self.oauth_client_secret))

    @property
    def personal_secret_names(self) -> set[str]:
        """Return the names of the secrets for which each member gives their own value."""
        if self.local:
            return self.secret_names
        references = SECRET_REFERENCE.finditer(self._address_text) if self.auth == ServerAuth.PERSONAL else ()
        return {reference[1] for reference in references if SHARED_MODIFIER not in list_modifiers(reference)}

    @property
    def address_secret_names(self) -> set[str]:
        """Return the names of the secrets in the URL, the command, the headers and the environment."""
        return set(SECRET_REFERENCE.findall(self._address_text))

    @property
    def _address_text(self) -> str:
        return " ".join([self.url, *self.command, *self.headers.values(), *self.env.values()])
