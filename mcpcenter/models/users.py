"""This module stores people and service accounts, and the one-time links that let people sign in."""

import re
from functools import cache
from zoneinfo import available_timezones

from allauth.mfa.models import Authenticator
from django.conf import settings
from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.contrib.auth.validators import UnicodeUsernameValidator
from django.core.exceptions import ValidationError
from django.db import models
from django.db.models.functions import Lower
from django.utils.translation import gettext_lazy as _

from mcpcenter.channels.registry import CHAT_SERVICES
from mcpcenter.models.base import AuditedModel, PairsField

CHAT_ID_PATTERN = re.compile(r"(?!all$)\w[\w.@-]{0,80}")  # "all" would mention everyone.


@cache
def list_time_zones() -> list[str]:
    return sorted(available_timezones())


def validate_zone(name: str) -> None:
    if name not in list_time_zones():
        raise ValidationError(_("Name a time zone, such as Asia/Shanghai."))


class User(AbstractBaseUser, AuditedModel):
    """A user is a person or a service account."""

    audit_name = "user"

    class Kind(models.TextChoices):
        """A person signs in, while a service account acts only through its tokens."""

        PERSON = "person", _("person")
        SERVICE = "service", _("service account")

    username = models.CharField(_("user name"), max_length=150, unique=True, validators=[UnicodeUsernameValidator()])
    name = models.CharField(_("full name"), max_length=150, blank=True)
    email = models.EmailField(_("e-mail"), blank=True)
    password = models.CharField(_("password"), max_length=128, default="!", editable=False)
    kind = models.CharField(_("kind"), max_length=16, choices=Kind, default=Kind.PERSON)
    is_admin = models.BooleanField(_("administrator"), default=False, help_text=_("May change everything."))
    is_auditor = models.BooleanField(_("auditor"), default=False, help_text=_("Sees everything, and changes nothing."))
    is_active = models.BooleanField(
        _("active"), default=True, help_text=_("Deactivating ends all of the user's tokens and sessions.")
    )
    stopped = models.BooleanField(_("stopped"), default=False)
    relays = models.BooleanField(
        _("relays verdicts"),
        default=False,
        help_text=_("This service account sees all requests, and can settle them in any approver's name."),
    )
    chat_ids = PairsField(
        _("ids in chats"),
        help_text=_("For @-mentions: feishu (open id), dingtalk (mobile number), wecom or slack (user id)."),
    )
    owner = models.ForeignKey(
        "self",
        models.SET_NULL,
        null=True,
        blank=True,
        related_name="services",
        verbose_name=_("owner"),
        help_text=_("The person who answers for a service account, and can revoke its tokens."),
    )
    language = models.CharField(_("language"), max_length=8, choices=settings.LANGUAGES, blank=True)
    time_zone = models.CharField(_("time zone"), max_length=64, blank=True, validators=[validate_zone])
    # Until when the user's last sign-in at a provider keeps their tokens working.
    vouched_until = models.DateTimeField(null=True, blank=True, editable=False)
    session_salt = models.CharField(max_length=16, blank=True, editable=False)

    objects = BaseUserManager["User"]()

    USERNAME_FIELD = "username"
    EMAIL_FIELD = "email"
    unrecorded_fields = ("password", "last_login", "session_salt")
    immutable_fields = ("kind",)
    policy_part_owners = ("self",)
    non_policy_fields = frozenset(
        {"name", "email", "is_admin", "is_auditor", "relays", "chat_ids", "owner", "time_zone"}
    )

    class Meta:
        verbose_name = _("user")
        verbose_name_plural = _("users")
        ordering = ["username"]
        constraints = [
            models.UniqueConstraint(
                Lower("username"), name="one_spelling", violation_error_message=_("A user of that name exists already.")
            ),
            models.UniqueConstraint(
                fields=["relays"],
                condition=models.Q(relays=True),
                name="one_relay",
                violation_error_message=_("Another account relays verdicts already."),
            ),
        ]

    def __str__(self) -> str:
        return self.username

    def clean(self) -> None:
        super().clean()
        if self.relays and self.kind != self.Kind.SERVICE:
            raise ValidationError({"relays": _("Only a service account can relay verdicts.")})
        if self.owner and (self.kind != self.Kind.SERVICE or not self.owner.can_sign_in):
            raise ValidationError({"owner": _("Only a service account has an owner, who is an active person.")})
        for chat, chat_id in (self.chat_ids or {}).items():
            if chat not in CHAT_SERVICES or not CHAT_ID_PATTERN.fullmatch(chat_id):
                raise ValidationError(
                    {"chat_ids": _("Give an id for any of: %(chats)s.") % {"chats": ", ".join(CHAT_SERVICES)}}
                )
        if self.pk and not (self.is_admin and self.is_active) and self.is_last_administrator():
            raise ValidationError(_("%(user)s is the last administrator. Appoint another first.") % {"user": self})

    def get_session_auth_hash(self) -> str:
        return super().get_session_auth_hash() + self.session_salt

    def is_last_administrator(self) -> bool:
        """Return whether the center needs this administrator. A stopped one cannot replace one who can act."""
        administrators = User.objects.filter(is_admin=True, is_active=True)
        stored = administrators.filter(pk=self.pk).first()
        if stored is None:
            return False
        others = administrators.exclude(pk=self.pk)
        return not (others if stored.stopped else others.filter(stopped=False)).exists()

    @property
    def can_administer(self) -> bool:
        return self.is_admin and self.is_active and not self.stopped

    @property
    def has_totp(self) -> bool:
        return bool(Authenticator.objects.filter(user=self).exists())

    @property
    def can_sign_in(self) -> bool:
        return self.is_active and self.kind == self.Kind.PERSON


class SignInLink(models.Model):
    """A sign-in link lets its user choose a password. One without a user creates the first administrator."""

    user = models.ForeignKey(User, models.CASCADE, null=True, related_name="+")
    hash = models.CharField(max_length=64, unique=True)
    expires_at = models.DateTimeField()
    # The link works only while its maker could make it again. One that a command made has neither field.
    made_by = models.ForeignKey(User, models.CASCADE, null=True, related_name="+")
    made_with = models.ForeignKey("mcpcenter.Token", models.CASCADE, null=True, related_name="+")


class TokenMaker(models.Model):
    """This is the person who made a service account's token, directly or by another such token, and may have a copy.

    A token that a command made has no row. `person` is empty once that user has been deleted.
    """

    token = models.OneToOneField("mcpcenter.Token", models.CASCADE, primary_key=True, related_name="maker")
    person = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
