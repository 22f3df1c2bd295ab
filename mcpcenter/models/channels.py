"""Where notifications go, and the outbox."""

import re
import uuid

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import models
from django.utils.timezone import now
from django.utils.translation import gettext_lazy as _

from mcpcenter.models.approvals import Approval
from mcpcenter.models.base import AuditedModel, TextsField
from mcpcenter.models.roles import PLAIN_NAME_VALIDATOR, Role
from mcpcenter.models.secrets import Secret
from mcpcenter.policy.credentials import SECRET_REFERENCE, resolve_references

# Each kind's label, and its address as the service hands it out.
KINDS = {
    "feishu": (_("Feishu"), "https://open.feishu.cn/open-apis/bot/v2/hook/…"),
    "dingtalk": (_("DingTalk"), "https://oapi.dingtalk.com/robot/send?access_token=…"),
    "wecom": (_("WeCom"), "https://qyapi.weixin.qq.com/cgi-bin/webhook/send?key=…"),
    "slack": (_("Slack"), "https://hooks.slack.com/services/…"),
    "teams": (_("Teams"), "https://…/workflows/…"),
    "email": (_("e-mail"), "mailto…://…"),
    "webhook": (_("signed webhook"), "http…://…"),
}


class Channel(AuditedModel):
    audit_name = "channel"

    name = models.CharField(_("name"), max_length=64, unique=True, validators=[PLAIN_NAME_VALIDATOR])
    kind = models.CharField(_("kind"), max_length=16, choices=[(kind, about[0]) for kind, about in KINDS.items()])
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

    fixed = ("name",)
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

    def revealed(self) -> tuple[str, ...]:
        """The address, key and proxy. Raises KeyError for a secret that is not stored."""
        secrets = Secret.reveal_matching(name__in=self.secret_names)
        return tuple(resolve_references(text, secrets) for text in (self.url, self.key, self.proxy))

    def clean(self) -> None:
        if self.kind == "webhook" and not self.key:
            raise ValidationError({"key": _("A webhook needs a key to sign with.")})
        if self.checkpoints and self.kind != "webhook":
            raise ValidationError({"checkpoints": _("Only a webhook takes checkpoints.")})
        if self.key and self.kind not in ("webhook", "dingtalk"):
            raise ValidationError({"key": _("This kind is not signed. In Feishu, use the keyword MCP Center instead.")})
        if self.proxy and (self.kind == "email" or not self.proxy.startswith(("http://", "https://", "${"))):
            raise ValidationError({"proxy": _("A proxy looks like http://host:3128, and cannot carry e-mail.")})
        if unknown := set(self.roles or ()) - set(Role.objects.values_list("name", flat=True)):
            raise ValidationError({"roles": _('There is no role "%(role)s".') % {"role": min(unknown)}})
        try:
            url = self.revealed()[0]
        except KeyError:
            return  # A policy file may come before its secrets. The delivery log will name the one that is missing.
        form = KINDS[self.kind][1] if url and self.kind in KINDS else ""
        if form and not re.fullmatch(re.escape(form).replace("…", r"\S*"), url):
            raise ValidationError({"url": _("It must look like %(form)s") % {"form": form}})


class Delivery(models.Model):
    class State(models.TextChoices):
        WAITING = "waiting", _("waiting")
        SENT = "sent", _("sent")
        FAILED = "failed", _("failed")
        DROPPED = "dropped", _("no longer needed")

    class Occasion(models.TextChoices):
        REQUEST = "request", _("new request")
        REMINDER = "reminder", _("reminder")
        VERDICT = "verdict", _("verdict")
        ALERT = "alert", _("alert")
        CHECKPOINT = "checkpoint", _("checkpoint")
        TEST = "test", _("test")

    uid = models.UUIDField(default=uuid.uuid4)  # The same on each attempt, so that a receiver can tell a repeat.
    channel = models.ForeignKey(Channel, models.CASCADE, related_name="deliveries", verbose_name=_("channel"))
    approval = models.ForeignKey(Approval, models.CASCADE, null=True, related_name="+", verbose_name=_("approval"))
    occasion = models.CharField(_("occasion"), max_length=16, choices=Occasion)
    data = models.JSONField(default=dict)  # Of an alert or a checkpoint.
    state = models.CharField(_("state"), max_length=8, choices=State, default=State.WAITING)
    attempts = models.PositiveSmallIntegerField(_("attempts"), default=0)
    problem = models.TextField(_("problem"), blank=True)
    created_at = models.DateTimeField(_("time"), default=now)
    due_at = models.DateTimeField(null=True, default=now, db_index=True)

    class Meta:
        verbose_name = _("delivery")
        verbose_name_plural = _("deliveries")
