"""This module presents the audit log's events as two tables: calls and changes."""

from datetime import datetime
from typing import ClassVar

from django.db import models
from django.utils.translation import gettext_lazy as _

from audit.models import Event


class CallManager(models.Manager["Call"]):
    """This manager selects the events that have an outcome."""

    def get_queryset(self) -> models.QuerySet["Call"]:
        return super().get_queryset().filter(outcome__isnull=False)


class Call(Event):
    """A call is the one event that says how it ended: finished, refused or held."""

    objects: ClassVar[CallManager] = CallManager()
    started_at: datetime  # When the call was made. `load_call_rows` sets it, since another event holds it.

    class Meta:
        proxy = True
        verbose_name = _("call")
        verbose_name_plural = _("calls")

    def __str__(self) -> str:
        return f"#{self.seq} {self.tool or self.record['reason']}"


class ChangeManager(models.Manager["Change"]):
    """This manager selects the events that have a subject."""

    def get_queryset(self) -> models.QuerySet["Change"]:
        return super().get_queryset().filter(subject__isnull=False)


class Change(Event):
    """A change is an event about a row, such as a server that was added or a token that was revoked."""

    objects: ClassVar[ChangeManager] = ChangeManager()

    class Meta:
        proxy = True
        verbose_name = _("change")
        verbose_name_plural = _("changes")
