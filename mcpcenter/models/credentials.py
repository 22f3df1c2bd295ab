"""This module stores members' own credentials, and the OAuth accounts at servers."""

import msgspec
from django.db import models
from django.utils.timezone import now
from django.utils.translation import gettext_lazy as _

from audit import keyring
from mcpcenter.models.secrets import EncryptedModel
from mcpcenter.models.servers import Server
from mcpcenter.models.users import User
from mcpcenter.upstream.networking.oauth_types import OAuthTokens


class Credential(EncryptedModel):
    """This is a member's own value for a secret's name.

    It has its own table, so that no query for shared secrets can find a member's, or the other way round.
    """

    audit_name = "credential"

    member = models.ForeignKey(User, models.CASCADE, related_name="credentials")
    name = models.CharField(max_length=120)
    is_refused = models.BooleanField(default=False)

    policy_part_owners = ("member",)

    class Meta:
        verbose_name = _("credential")
        constraints = [models.UniqueConstraint(fields=["member", "name"], name="one_credential_per_name")]

    def __str__(self) -> str:
        return f"{self.member}: {self.name}"

    @property
    def purpose(self) -> str:
        return f"credential:{self.member_id}:{self.name}"


class Account(EncryptedModel):
    """An account holds the OAuth tokens of a member at a server or, without a member, those of the center."""

    audit_name = "account"

    server = models.ForeignKey(Server, models.CASCADE, related_name="accounts")
    member = models.ForeignKey(User, models.CASCADE, null=True, blank=True, related_name="accounts")
    is_refused = models.BooleanField(default=False)
    renewals = models.PositiveIntegerField(default=0)
    claimed_until = models.DateTimeField(default=now)

    policy_part_owners = ("member", "server")

    class Meta:
        verbose_name = _("account")
        constraints = [models.UniqueConstraint(fields=["server", "member"], name="one_account_per_server")]

    def __str__(self) -> str:
        return f"{self.member or 'MCP Center'}: {self.server}"

    @property
    def purpose(self) -> str:
        return f"account:{self.server_id}:{self.member_id}"

    def reveal_tokens(self) -> OAuthTokens:
        return msgspec.json.decode(self.reveal() or "{}", type=OAuthTokens)

    def seal_tokens(self, tokens: OAuthTokens) -> None:
        self.sealed = keyring.seal(msgspec.json.encode(tokens), self.purpose)
