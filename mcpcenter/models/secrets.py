"""This module stores the shared secrets that servers, channels and providers need, and that nobody may read."""

import logging
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

from cryptography.exceptions import InvalidTag
from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import RegexValidator
from django.db import models
from django.utils.timezone import now
from django.utils.translation import gettext_lazy as _

from audit import keyring
from audit.models import Key
from mcpcenter.models.base import AuditedModel, is_storable
from mcpcenter.policy.credentials.references import SECRET_NAME_PATTERN

MAX_SECRET_LENGTH = 64 << 10

logger = logging.getLogger(__name__)


class EncryptedModel(AuditedModel):
    """This is the base of tables that keep one value encrypted with the center's keys."""

    sealed = models.BinaryField(blank=True)
    changed_at = models.DateTimeField(_("last changed"), default=now, editable=False)

    unrecorded_fields: ClassVar[tuple[str, ...]] = ("sealed", "is_refused", "renewals", "claimed_until")
    always_saved_fields = ("sealed",)

    class Meta:
        abstract = True

    @property
    def purpose(self) -> str:
        """Return the label that the ciphertext is bound to, so that it cannot be decrypted in another row."""
        raise NotImplementedError

    def reveal(self) -> str:
        """Return the value. One that is damaged counts as missing, which stops only what needs it."""
        try:
            return keyring.unseal(self.sealed, self.purpose).decode() if self.sealed else ""
        except (InvalidTag, Key.DoesNotExist):
            logger.error("The stored value of %s cannot be decrypted. Store it again.", self.purpose)
            return ""

    def set_value(self, value: str) -> None:
        """Validate and encrypt a value, unless the row has it already. The caller saves the row."""
        if not 0 < len(value) <= MAX_SECRET_LENGTH or not is_storable(value):
            raise ValidationError({"value": _("A secret is a text of 1 to 65,536 characters.")})
        if not self.sealed or self.reveal() != value:
            self.sealed = keyring.seal(value.encode(), self.purpose)
            self.changed_at = now()


class Secret(EncryptedModel):
    """A secret is a named value that is stored here encrypted, or read from a variable or a file."""

    audit_name = "secret"

    class Source(models.TextChoices):
        """These are the places from which a secret's value can be read."""

        STORED = "stored", _("stored here, encrypted")
        ENV = "env", _("an environment variable")
        FILE = "file", _("a file")

    name = models.CharField(
        _("name"),
        max_length=120,
        unique=True,
        validators=[
            RegexValidator(rf"\A{SECRET_NAME_PATTERN}\Z", _("Use letters, digits, dots, hyphens and underscores."))
        ],
        help_text=_("A server refers to it as ${secret:NAME}."),
    )
    source = models.CharField(_("source"), max_length=8, choices=Source, default=Source.STORED)
    location = models.CharField(
        _("variable or path"), max_length=500, blank=True, help_text=_("On every machine that runs the center.")
    )

    immutable_fields = ("name",)

    class Meta:
        verbose_name = _("secret")
        verbose_name_plural = _("secrets")
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @classmethod
    def reveal_matching(cls, **filters: Any) -> dict[str, str]:
        """Return the values of the matching secrets by name, without those whose variable or file is missing."""
        return {secret.name: value for secret in cls.objects.filter(**filters) if (value := secret.reveal())}

    @property
    def purpose(self) -> str:
        return f"secret:{self.name}"

    def reveal(self) -> str:
        if self.source == self.Source.STORED:
            return super().reveal()
        if self.source == self.Source.ENV:
            return os.environ.get(self.location, "")
        with suppress(OSError, ValueError):
            file = Path(self.location)
            if file.is_file() and file.stat().st_size <= MAX_SECRET_LENGTH and self._is_allowed_path():
                return file.read_text(encoding="utf-8-sig").rstrip("\n")
        return ""

    def _is_allowed_path(self) -> bool:
        """Return whether the file is outside the folders through which the center's own keys could be read."""
        return not any(Path(self.location).resolve().is_relative_to(folder) for folder in (settings.DATA_DIR, "/proc"))

    def clean(self) -> None:
        if self.source == self.Source.ENV and not re.fullmatch(r"(?!MCPCENTER_)\w+", self.location):
            raise ValidationError({"location": _("Name a variable that is not one of the center's own settings.")})
        if self.source == self.Source.FILE and not (self.location.startswith("/") and self._is_allowed_path()):
            raise ValidationError({"location": _("Give the full path of a file outside the data directory.")})
