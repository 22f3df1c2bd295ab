"""Values that servers need and nobody may read."""

from django.core.exceptions import ValidationError
from django.core.validators import RegexValidator
from django.db import models
from django.utils.timezone import now
from django.utils.translation import gettext_lazy as _

from audit import keyring
from mcpcenter.models.base import Recorded, is_storable
from mcpcenter.policy.credentials import SECRET_NAME

LONGEST_SECRET = 64 << 10


class Secret(Recorded):
    name = models.CharField(
        _("name"),
        max_length=120,
        unique=True,
        validators=[RegexValidator(rf"\A{SECRET_NAME}\Z", _("Use letters, digits, dots, hyphens and underscores."))],
        help_text=_("A server refers to it as ${secret:NAME}."),
    )
    sealed = models.BinaryField()
    changed_at = models.DateTimeField(_("last changed"), default=now, editable=False)

    unrecorded = written_with_changes = ("sealed",)
    fixed = ("name",)

    class Meta:
        verbose_name = _("secret")
        verbose_name_plural = _("secrets")
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def reveal(self) -> str:
        return keyring.unseal(self.sealed, f"secret:{self.name}").decode()

    def set_value(self, value: str) -> None:
        if not 0 < len(value) <= LONGEST_SECRET or not is_storable(value):
            raise ValidationError({"value": _("A secret is a text of 1 to 65,536 characters.")})
        if not self.sealed or self.reveal() != value:
            self.sealed, self.changed_at = keyring.seal(value.encode(), f"secret:{self.name}"), now()
