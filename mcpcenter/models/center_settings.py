"""This module stores the switches that hold for the whole center, such as the emergency stop."""

from django.core.validators import MinValueValidator
from django.db import models
from django.utils.translation import gettext_lazy as _

from mcpcenter.models.base import AuditedModel


class Controls(AuditedModel):
    """This table has exactly one row, with the settings that hold for the whole center."""

    audit_name = "controls"

    stopped = models.BooleanField(_("stopped"), default=False)
    is_restored = models.BooleanField(default=False, editable=False)  # From a backup, and not confirmed yet.
    max_pending = models.PositiveIntegerField(
        _("pending requests for each member"), default=20, validators=[MinValueValidator(1)]
    )

    class Meta:
        verbose_name = verbose_name_plural = _("center")
        constraints = [models.CheckConstraint(condition=models.Q(id=1), name="one_center")]

    def __str__(self) -> str:
        return "MCP Center"
