"""Calls whose answer is not all there yet."""

import secrets
from datetime import timedelta
from functools import cached_property
from typing import Any

import msgspec
from django.db import models
from django.db.models import Q
from django.utils.timezone import now
from django.utils.translation import gettext_lazy as _

from audit import keyring
from mcpcenter.models.tokens import Token
from mcpcenter.models.tools import Definition, Tool
from mcpcenter.models.users import User
from mcpcenter.policy.words import Json, Progress

TIME_TO_COLLECT = timedelta(hours=1)


def new_ticket_id() -> str:
    return secrets.token_hex(8)


class Ticket(models.Model):
    class State(models.TextChoices):
        HELD = "held", _("waiting for approval")
        READY = "ready", _("approved, not run yet")
        RUNNING = "running", _("running")
        DONE = "done", _("ran")
        UNKNOWN = "unknown", _("outcome unknown")
        REFUSED = "refused", _("refused")
        WITHDRAWN = "withdrawn", _("withdrawn")

    WAITING = (State.HELD, State.READY)

    id = models.CharField(primary_key=True, max_length=16, default=new_ticket_id)
    member = models.ForeignKey(User, models.CASCADE, related_name="tickets")
    token = models.ForeignKey(Token, models.SET_NULL, null=True, related_name="tickets")
    tool = models.ForeignKey(Tool, models.SET_NULL, null=True, related_name="tickets")
    definition = models.ForeignKey(Definition, models.PROTECT, related_name="+")
    address = models.CharField(max_length=64)
    digest = models.CharField(max_length=64, db_index=True)  # Of member, tool and arguments.
    record_text = models.TextField()  # Without the arguments, which only the log keeps, and only until its retention.
    run = models.CharField(max_length=16, blank=True, db_index=True)  # Of the skill, if this is a step of one.
    sealed_arguments = models.BinaryField(null=True)
    sealed_result = models.BinaryField(null=True)
    state = models.CharField(max_length=16, choices=State)
    refusal = models.JSONField(default=dict)
    lease = models.CharField(max_length=32, blank=True)
    created_at = models.DateTimeField(default=now)
    started = models.BigIntegerField(null=True)  # The number of its `call.started` event.
    started_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)
    outcome = models.CharField(max_length=16, blank=True)
    # The time by which to decide, to run or to collect, whichever comes next.
    due_at = models.DateTimeField(null=True, db_index=True)
    # Until its end has been told to the caller, an identical call joins this one.
    joinable = models.BooleanField(default=True)
    verdicts = models.PositiveSmallIntegerField(default=0)  # So that a review shows on the ticket's own row.
    unattended = models.BooleanField(default=False)  # It is to run once approved, whether or not its caller is there.

    class Meta:
        indexes = [models.Index(fields=["digest"], condition=Q(joinable=True), name="ticket_joinable")]
        constraints = [
            models.UniqueConstraint(fields=["digest"], condition=Q(state__in=("held", "ready")), name="held_once")
        ]

    def __str__(self) -> str:
        return self.id

    @cached_property
    def record(self) -> Json:
        """The fields that all of this call's events share, but for its arguments."""
        return msgspec.json.decode(self.record_text, type=Json)

    def seal(self, part: str, value: Any) -> bytes:
        return keyring.seal(msgspec.json.encode(value), f"ticket:{self.id}:{self.digest}:{part}")

    def _unseal(self, part: str, sealed: bytes | memoryview | None) -> Json | None:
        return msgspec.json.decode(keyring.unseal(sealed, f"ticket:{self.id}:{self.digest}:{part}")) if sealed else None

    @property
    def arguments(self) -> Json | None:
        return self._unseal("arguments", self.sealed_arguments)

    def result(self, page: int = 1) -> Json | None:
        sealed = (
            self.sealed_result if page == 1 else self.pages.filter(number=page).values_list("sealed", flat=True).first()
        )
        return self._unseal(f"page {page}", sealed)

    @property
    def progress(self) -> Progress | None:
        """How far the call has come, or None if it has not reached its server."""
        if self.state == self.State.RUNNING:
            return Progress.RUNNING
        return Progress.after(self.outcome) if self.state in (self.State.DONE, self.State.UNKNOWN) else None

    @property
    def is_overdue(self) -> bool:
        return self.due_at is not None and self.due_at <= now()


class Page(models.Model):
    """A long result's pages after the first, each in a row, so that reading one does not cost them all."""

    ticket = models.ForeignKey(Ticket, models.CASCADE, related_name="pages")
    number = models.PositiveIntegerField()
    sealed = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["ticket", "number"], name="one_page_per_number")]
