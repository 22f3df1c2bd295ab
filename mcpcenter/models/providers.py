"""This module stores sign-in providers, and which user each account at a provider belongs to."""

import re
from collections.abc import Iterable

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import models
from django.utils.translation import gettext_lazy as _

from mcpcenter.models.base import AuditedModel, PairsField, TextsField
from mcpcenter.models.roles import Role
from mcpcenter.models.servers import validate_web_url
from mcpcenter.models.users import User
from mcpcenter.policy.credentials.references import SECRET_REFERENCE


class Provider(AuditedModel):
    """A provider is a service through which people sign in: OpenID Connect, Feishu or DingTalk."""

    audit_name = "provider"

    class Kind(models.TextChoices):
        """These are the sign-in protocols that a provider can use."""

        OIDC = "oidc", "OpenID Connect"
        FEISHU = "feishu", _("Feishu")
        DINGTALK = "dingtalk", _("DingTalk")

    name = models.SlugField(
        _("name"), max_length=40, unique=True, help_text=_("It stands in the redirect URI, and cannot be changed.")
    )
    title = models.CharField(_("title"), max_length=60, blank=True, help_text=_("On its sign-in button."))
    kind = models.CharField(_("kind"), max_length=16, choices=Kind, default=Kind.OIDC.value)
    url = models.CharField(_("issuer URL"), max_length=500, blank=True, validators=[validate_web_url])
    client_id = models.CharField(_("client id"), max_length=191)
    client_secret = models.CharField(
        _("client secret"), max_length=500, help_text=_("It is moved to the secret store.")
    )
    scope = models.CharField(_("scope"), max_length=500, default="openid profile email")
    groups_claim = models.CharField(
        _("claim that lists groups"), max_length=200, default="groups", help_text=_("Such as realm_access.roles.")
    )
    groups = PairsField(_("roles of each group"), help_text=_("Such as engineering: developer, ops"))
    groups_invite = models.BooleanField(
        _("these groups are invited"),
        default=False,
        help_text=_("Anyone in one of them becomes a user at their first sign-in."),
    )
    link_by_email = models.BooleanField(
        _("link by e-mail"),
        default=False,
        help_text=_(
            "An account there becomes the user who has its verified address, unless that is an administrator. "
            "Turn it on only if people cannot choose their own address at the provider."
        ),
    )

    immutable_fields = ("name", "kind", "url")  # Another issuer's people must not pass for this one's.
    credential_fields = ("client_secret",)
    non_policy_fields = frozenset({"*"})

    class Meta:
        verbose_name = _("sign-in provider")
        verbose_name_plural = _("sign-in providers")
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @property
    def label(self) -> str:
        return self.title or (self.name if self.kind == self.Kind.OIDC else self.get_kind_display())

    @property
    def secret_names(self) -> set[str]:
        return set(SECRET_REFERENCE.findall(self.client_secret))

    @property
    def redirect_uri(self) -> str:
        prefix = "oidc/" if self.kind == self.Kind.OIDC else ""
        return f"{settings.PUBLIC_URL}/accounts/{prefix}{self.name}/login/callback/"

    def map_groups_to_roles(self, groups: Iterable[str]) -> set[str]:
        """Return the names of the roles that members of these groups at the provider get."""
        return {role for group in groups for role in re.findall(r"[^,，\s]+", self.groups.get(group, ""))}

    def clean(self) -> None:
        is_oidc = self.kind == self.Kind.OIDC
        if is_oidc != bool(self.url) or (self.groups and not is_oidc):
            raise ValidationError(_("OpenID Connect needs an issuer URL. The others have neither that nor groups."))
        if self.link_by_email and not is_oidc:
            raise ValidationError({"link_by_email": _("Only an OpenID Connect provider gives a verified address.")})
        is_misnamed = self.name in ("feishu", "dingtalk", "openid_connect") if is_oidc else self.name != self.kind
        if is_misnamed:
            raise ValidationError({"name": _("Feishu is named feishu, DingTalk dingtalk, and no other is.")})
        unknown = self.map_groups_to_roles(self.groups or ()) - set(Role.objects.values_list("name", flat=True))
        if unknown:
            raise ValidationError({"groups": _('There is no role "%(role)s".') % {"role": min(unknown)}})


class Identity(AuditedModel):
    """An identity links a user to their account at a provider."""

    audit_name = "identity"

    class Proof(models.TextChoices):
        """These are the reasons why a provider's account is taken to be this member's."""

        CONFIRMED = "confirmed"  # They came by a one-time link, or were signed in.
        EMAIL = "email"  # There is only the provider's word for their address.
        NEW_USER = "new_user"  # The user was made for this account.

    provider = models.ForeignKey(Provider, models.CASCADE, related_name="identities")
    member = models.ForeignKey(User, models.CASCADE, related_name="identities")
    subject = models.CharField(max_length=255)
    groups = TextsField()  # As of the last sign-in.
    proof = models.CharField(max_length=16, choices=Proof, default=Proof.EMAIL.value)

    non_policy_fields = frozenset({"*"})

    class Meta:
        verbose_name = _("identity")
        constraints = [
            models.UniqueConstraint(fields=["provider", "subject"], name="one_member_per_subject"),
            models.UniqueConstraint(
                fields=["provider", "member"],
                name="one_subject_per_member",
                violation_error_message=_(
                    "This user is linked to another account at that provider. Sign in with that one, or ask an "
                    'administrator to press "Unlink from sign-in providers" on the user\'s page and make a '
                    "sign-in link."
                ),
            ),
        ]

    def __str__(self) -> str:
        return f"{self.member}: {self.provider}"

    @property
    def needs_confirming(self) -> bool:
        """Return whether this is an administrator who is linked only by e-mail address.

        An address never signs anyone in as an administrator, even one who was promoted later.
        """
        return self.proof == self.Proof.EMAIL and self.member.is_admin
