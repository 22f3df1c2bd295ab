"""Values that servers need and nobody may read."""

from django.core.exceptions import ValidationError
from django.core.validators import RegexValidator
from django.db import models
from django.utils.timezone import now
from django.utils.translation import gettext_lazy as _

from audit import keyring
from mcpcenter.models.base import Recorded, is_storable
from mcpcenter.models.users import User
from mcpcenter.policy.credentials import SECRET_NAME

LONGEST_SECRET = 64 << 10


class Sealed(Recorded):
    sealed = models.BinaryField()
    changed_at = models.DateTimeField(_("last changed"), default=now, editable=False)

    unrecorded = written_with_changes = ("sealed",)

    class Meta:
        abstract = True

    @property
    def purpose(self) -> str:
        """The ciphertext is bound to this, so that it opens in no other row."""
        raise NotImplementedError

    def reveal(self) -> str:
        return keyring.unseal(self.sealed, self.purpose).decode()

    def set_value(self, value: str) -> None:
        if not 0 < len(value) <= LONGEST_SECRET or not is_storable(value):
            raise ValidationError({"value": _("A secret is a text of 1 to 65,536 characters.")})
        if not self.sealed or self.reveal() != value:
            self.sealed, self.changed_at = keyring.seal(value.encode(), self.purpose), now()


class Secret(Sealed):
    name = models.CharField(
        _("name"),
        max_length=120,
        unique=True,
        validators=[RegexValidator(rf"\A{SECRET_NAME}\Z", _("Use letters, digits, dots, hyphens and underscores."))],
        help_text=_("A server refers to it as ${secret:NAME}."),
    )

    fixed = ("name",)

    class Meta:
        verbose_name = _("secret")
        verbose_name_plural = _("secrets")
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @property
    def purpose(self) -> str:
        return f"secret:{self.name}"


class Credential(Sealed):
    """A member's own value for a secret's name. A table apart, so that no query for one kind can find the other."""

    member = models.ForeignKey(User, models.CASCADE, related_name="credentials")
    name = models.CharField(max_length=120)

    class Meta:
        verbose_name = _("credential")
        constraints = [models.UniqueConstraint(fields=["member", "name"], name="one_credential_per_name")]

    def __str__(self) -> str:
        return f"{self.member}: {self.name}"

    @property
    def purpose(self) -> str:
        return f"credential:{self.member_id}:{self.name}"
