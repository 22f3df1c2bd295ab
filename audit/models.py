"""This module defines the tables of the audit log and its keys."""

from functools import cached_property
from typing import Any

import msgspec
from django.db import models
from django.db.models import Q
from django.utils.translation import gettext_lazy as _


class Key(models.Model):
    """A key signs the log or encrypts stored data. It is stored wrapped by the master key."""

    class Purpose(models.TextChoices):
        """This says what a key is used for."""

        CHAIN = "chain"
        ENCRYPTION = "encryption"

    purpose = models.CharField(max_length=16, choices=Purpose)
    wrapped = models.BinaryField()


class Head(models.Model):
    """The head is a single row that names the latest event. Every log transaction locks it first."""

    seq = models.BigIntegerField(default=0)
    hash = models.TextField(default="")
    policy_version = models.BigIntegerField(default=0)
    ticket_version = models.BigIntegerField(default=0)

    class Meta:
        constraints = [models.CheckConstraint(condition=Q(id=1), name="one_head")]


class Trail(models.Model):
    """A row lists the parts that a recent version of the policy changed, so that a process need reload only those."""

    version = models.BigIntegerField(primary_key=True)
    parts = models.TextField()


def _build_partial_index(column: str, *more_columns: str) -> models.Index:
    """Return an index of only those events in which `column` has a value."""
    has_value = Q(**{f"{column}__isnull": False})
    return models.Index(fields=[column, *more_columns], condition=has_value, name=f"event_{column}")


class Event(models.Model):
    """An event is one entry of the log. `body` is the record, and the columns after `hash` copy it for searching."""

    seq = models.BigIntegerField(_("number"), primary_key=True)
    body = models.TextField()
    hash = models.TextField()
    at = models.DateTimeField(_("time"))
    kind = models.TextField(_("kind"))
    actor = models.TextField(_("member"), null=True)
    actor_id = models.BigIntegerField(null=True)
    token_id = models.BigIntegerField(null=True)
    subject = models.TextField(null=True)
    host = models.TextField(_("host"), null=True)
    session = models.TextField(_("session"), null=True)
    trace_id = models.TextField(_("trace id"), null=True)
    server = models.TextField(_("server"), null=True)
    tool = models.TextField(_("tool"), null=True)
    grade = models.TextField(_("grade"), null=True)
    ticket = models.TextField(_("ticket"), null=True)
    outcome = models.TextField(_("outcome"), null=True)
    duration_ms = models.FloatField(_("duration (ms)"), null=True)
    result_size = models.BigIntegerField(_("result size"), null=True)
    lease = models.TextField(null=True)
    closes = models.BigIntegerField(null=True)

    class Meta:
        verbose_name = _("event")
        verbose_name_plural = _("events")
        indexes = [
            _build_partial_index("actor_id", "seq"),
            _build_partial_index("server", "seq"),
            _build_partial_index("subject", "seq"),
            _build_partial_index("ticket"),
            models.Index(fields=["seq"], condition=Q(subject__isnull=False), name="event_changes"),
        ]
        constraints = [
            models.UniqueConstraint(fields=["closes"], condition=Q(closes__isnull=False), name="closed_once")
        ]

    def __str__(self) -> str:
        return f"#{self.seq} {self.kind}"

    @staticmethod
    def find_oldest_seq() -> int | None:
        """Return the number of the oldest event in the database. Retention has moved any earlier ones out."""
        return Event.objects.order_by("seq").values_list("seq", flat=True).first()

    @cached_property
    def record(self) -> dict[str, Any]:
        """Return the event's fields, decoded from `body`."""
        return msgspec.json.decode(self.body, type=dict[str, Any])
