"""The log seen as calls, and the leases of the processes that make them."""

from datetime import datetime
from typing import ClassVar

from django.db import models
from django.utils.translation import gettext_lazy as _

from audit.models import Event


class CallManager(models.Manager["Call"]):
    def get_queryset(self) -> models.QuerySet["Call"]:
        return super().get_queryset().filter(outcome__isnull=False)


class Call(Event):
    """The one event that says how a call ended: finished, refused or held."""

    objects: ClassVar[CallManager] = CallManager()
    started_at: datetime  # When the call was made. It is set by `queries.recorded`, since another event holds it.

    class Meta:
        proxy = True
        verbose_name = _("call")
        verbose_name_plural = _("calls")

    def __str__(self) -> str:
        return f"#{self.seq} {self.tool or self.record['reason']}"


class ChangeManager(models.Manager["Change"]):
    def get_queryset(self) -> models.QuerySet["Change"]:
        return super().get_queryset().filter(subject__isnull=False)


class Change(Event):
    objects: ClassVar[ChangeManager] = ChangeManager()

    class Meta:
        proxy = True
        verbose_name = _("change")
        verbose_name_plural = _("changes")
