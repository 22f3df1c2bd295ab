"""This module stores the credentials that can be read in the log, and so have to be rotated."""

from django.db import models
from django.utils.translation import gettext_lazy as _

from audit import keyring
from mcpcenter.models.secrets import EncryptedModel


class Exposure(EncryptedModel):
    """This is a credential that can be read in the log, because a server's settings held it or a mask missed it.

    It is kept after it is dealt with, because its value is masked wherever an older event is shown.
    """

    audit_name = "exposure"

    class State(models.TextChoices):
        """An exposure is open until its credential is rotated, or an administrator dismisses it."""

        OPEN = "open"
        ROTATED = "rotated"
        DISMISSED = "dismissed"

    # These are not relations, since the server or the member may be gone.
    server_name = models.CharField(max_length=24)  # Empty, as is the place, if no server's shared settings have it.
    place = models.TextField()
    member_id = models.BigIntegerField(null=True, blank=True)  # Set if it is a member's own value.
    member_name = models.TextField(blank=True, default="")
    secret_name = models.CharField(max_length=120, blank=True)  # Empty if no stored secret has its value.
    was_handed_out = models.BooleanField(default=False)  # To members' clients, as part of a local server.
    state = models.CharField(max_length=16, choices=State, default=State.OPEN)

    non_policy_fields = frozenset({"*"})

    class Meta:
        verbose_name = _("exposed credential")
        ordering = ["server_name", "pk"]

    def __str__(self) -> str:
        return f"{self.server_name or self.member_name or 'MCP Center'}: {self.place or self.secret_name}"

    @property
    def purpose(self) -> str:
        return f"exposure:{self.server_name}"

    def set_value(self, value: str) -> None:
        """Take any value, since one that is too long for the store must be masked all the same."""
        self.sealed = keyring.seal(value.encode(errors="replace"), self.purpose)
