"""This module defines notification channels, and the deliveries that wait in their outbox or have left it."""

import uuid

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import models
from django.utils.timezone import now
from django.utils.translation import gettext_lazy as _
from django_stubs_ext import StrOrPromise

from mcpcenter.channels.base import ChannelKind, Destination, KeyUse
from mcpcenter.channels.registry import CHANNEL_KINDS
from mcpcenter.models.approvals import Approval
from mcpcenter.models.base import AuditedModel, TextsField
from mcpcenter.models.roles import PLAIN_NAME_VALIDATOR, Role
from mcpcenter.models.secrets import Secret
from mcpcenter.policy.credentials.references import SECRET_REFERENCE, resolve_references


def list_channel_kind_choices() -> list[tuple[str, StrOrPromise]]:
    """Return each kind's name and label. Migrations record only this function, so a new kind needs no migration."""
    return [(name, kind.label) for name, kind in CHANNEL_KINDS.items()]


class Channel(AuditedModel):
    """A channel is a chat, mailbox or webhook to which notifications go. `kind` is a key of CHANNEL_KINDS."""

    audit_name = "channel"

    name = models.CharField(_("name"), max_length=64, unique=True, validators=[PLAIN_NAME_VALIDATOR])
    kind = models.CharField(_("kind"), max_length=16, choices=list_channel_kind_choices)
    url = models.CharField(
        _("address"),
        max_length=2000,
        help_text=_("The group robot's webhook, or mailtos://user:password@host. It is moved to the secret store."),
    )
    key = models.CharField(
        _("signing key"), max_length=500, blank=True, help_text=_("For a signed webhook, or a DingTalk robot.")
    )
    proxy = models.CharField(_("outbound proxy"), max_length=500, blank=True)
    roles = TextsField(
        _("only for roles"), help_text=_("It hears of requests that these approve. Leave empty for all.")
    )
    language = models.CharField(_("language"), max_length=8, choices=settings.LANGUAGES, default="en")
    alerts = models.BooleanField(_("alerts"), default=True)
    checkpoints = models.BooleanField(
        _("checkpoints"), default=False, help_text=_("Kept by the receiver, they show a log whose end was cut off.")
    )

    immutable_fields = ("name",)
    credential_fields = ("url", "key")  # A robot's address is itself the credential.
    non_policy_fields = frozenset({"*"})

    class Meta:
        verbose_name = _("channel")
        verbose_name_plural = _("channels")
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @property
    def secret_names(self) -> set[str]:
        return set(SECRET_REFERENCE.findall(self.url + self.key + self.proxy))

    def reveal_destination(self) -> Destination:
        """Return the address, key and proxy with their secrets filled in. Raise KeyError for one that is not stored."""
        secrets = Secret.reveal_matching(name__in=self.secret_names)
        return Destination(
            url=resolve_references(self.url, secrets),
            key=resolve_references(self.key, secrets),
            proxy=resolve_references(self.proxy, secrets),
        )

    def clean(self) -> None:
        kind = CHANNEL_KINDS.get(self.kind)
        if kind is None:
            return  # The field's own validation reports it.
        self._validate_options(kind)
        if unknown := set(self.roles or ()) - set(Role.objects.values_list("name", flat=True)):
            raise ValidationError({"roles": _('There is no role "%(role)s".') % {"role": min(unknown)}})
        self._validate_url(kind)

    def _validate_options(self, kind: ChannelKind) -> None:
        """Check that the kind takes each option that is set, and has the key that it needs."""
        if kind.key_use is KeyUse.REQUIRED and not self.key:
            raise ValidationError({"key": _("A webhook needs a key to sign with.")})
        if self.checkpoints and not kind.accepts_checkpoints:
            raise ValidationError({"checkpoints": _("Only a webhook takes checkpoints.")})
        if self.key and not kind.accepts_key:
            raise ValidationError({"key": _("This kind is not signed. In Feishu, use the keyword MCP Center instead.")})
        if self.proxy and not (kind.accepts_proxy and self.proxy.startswith(("http://", "https://", "${"))):
            raise ValidationError({"proxy": _("A proxy looks like http://host:3128, and cannot carry e-mail.")})

    def _validate_url(self, kind: ChannelKind) -> None:
        try:
            url = self.reveal_destination().url
        except KeyError:
            return  # A policy file may come before its secrets. The delivery log will name the one that is missing.
        if url and not kind.is_valid_url(url):
            raise ValidationError({"url": _("It must look like %(form)s") % {"form": kind.url_format}})


class Delivery(models.Model):
    """A delivery is one notification for one channel. It is an item of the outbox, and afterwards a line of its log."""

    class State(models.TextChoices):
        """This says how far a delivery has got."""

        WAITING = "waiting", _("waiting")
        SENT = "sent", _("sent")
        FAILED = "failed", _("failed")
        DROPPED = "dropped", _("no longer needed")

    class Occasion(models.TextChoices):
        """This says what a delivery tells of."""

        REQUEST = "request", _("new request")
        REMINDER = "reminder", _("reminder")
        VERDICT = "verdict", _("verdict")
        ALERT = "alert", _("alert")
        CHECKPOINT = "checkpoint", _("checkpoint")
        TEST = "test", _("test")

    uid = models.UUIDField(default=uuid.uuid4)  # It is the same on each attempt, so a receiver can tell a repeat.
    channel = models.ForeignKey(Channel, models.CASCADE, related_name="deliveries", verbose_name=_("channel"))
    approval = models.ForeignKey(Approval, models.CASCADE, null=True, related_name="+", verbose_name=_("approval"))
    occasion = models.CharField(_("occasion"), max_length=16, choices=Occasion)
    data = models.JSONField(default=dict)  # It holds the details of an alert or a checkpoint.
    state = models.CharField(_("state"), max_length=8, choices=State, default=State.WAITING)
    attempts = models.PositiveSmallIntegerField(_("attempts"), default=0)
    problem = models.TextField(_("problem"), blank=True)
    created_at = models.DateTimeField(_("time"), default=now)
    due_at = models.DateTimeField(null=True, default=now, db_index=True)

    class Meta:
        verbose_name = _("delivery")
        verbose_name_plural = _("deliveries")

    def __str__(self) -> str:
        return f"{self.get_occasion_display()} #{self.pk}"
