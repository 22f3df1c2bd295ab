"""Stores the calls that are held, slow or paged, with their encrypted arguments and results."""

import secrets
from collections.abc import Collection
from typing import Any

import msgspec
from django.db import models
from django.db.models import Q
from django.utils.timezone import now

from audit import keyring
from mcpcenter.models.deferred_calls import DeferredCall
from mcpcenter.models.tokens import Token
from mcpcenter.models.tools import Definition, Tool
from mcpcenter.models.users import User
from mcpcenter.policy.types import Json, ReportedOutcome


def new_ticket_id() -> str:
    """Return a random id for a ticket, a skill's run or an approval."""
    return secrets.token_hex(8)


class Ticket(DeferredCall):
    """Stands for one call of a tool that its caller follows with `center_continue`.

    Its `record_text` leaves out the arguments, which only the log keeps, and only until its retention ends.
    """

    id = models.CharField(primary_key=True, max_length=16, default=new_ticket_id)
    member = models.ForeignKey(User, models.CASCADE, related_name="tickets")
    token = models.ForeignKey(Token, models.SET_NULL, null=True, related_name="tickets")
    tool = models.ForeignKey(Tool, models.SET_NULL, null=True, related_name="tickets")
    definition = models.ForeignKey(Definition, models.PROTECT, related_name="+")
    address = models.CharField(max_length=64)
    run = models.CharField(max_length=16, blank=True, db_index=True)  # Of the skill, if this is a step of one.
    sealed_arguments = models.BinaryField(null=True)
    sealed_result = models.BinaryField(null=True)
    state = models.CharField(max_length=16, choices=DeferredCall.State)
    refusal = models.JSONField(default=dict)
    created_at = models.DateTimeField(default=now)
    started = models.BigIntegerField(null=True)  # The number of its `call.started` event.
    started_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)
    outcome = models.CharField(max_length=16, blank=True)
    # The time by which to decide, to run or to collect, whichever comes next.
    due_at = models.DateTimeField(null=True, db_index=True)
    verdicts = models.PositiveSmallIntegerField(default=0)  # So that a review shows on the ticket's own row.
    unattended = models.BooleanField(default=False)  # It is to run once approved, whether or not its caller is there.

    event_field = "ticket"
    is_watched = True

    class Meta:
        indexes = [models.Index(fields=["digest"], condition=Q(joinable=True), name="ticket_joinable")]
        constraints = [
            models.UniqueConstraint(fields=["digest"], condition=Q(state__in=("held", "ready")), name="held_once")
        ]

    def __str__(self) -> str:
        return self.id

    @classmethod
    def match_states(cls, states: Collection[DeferredCall.State]) -> Q:
        return Q(state__in=states)

    @classmethod
    def encode_state(cls, state: DeferredCall.State) -> dict[str, Any]:
        return {"state": state}

    @property
    def current_state(self) -> DeferredCall.State:
        return self.State(self.state)

    @property
    def arguments(self) -> Json | None:
        """The exact arguments of a held call, until its result is no longer kept."""
        return self._decrypt("arguments", self.sealed_arguments)

    @property
    def progress(self) -> ReportedOutcome | None:
        """How far the call has come, or None if it has not reached its server."""
        if self.state == self.State.RUNNING:
            return ReportedOutcome.RUNNING
        return (
            ReportedOutcome.from_outcome(self.outcome) if self.state in (self.State.DONE, self.State.UNKNOWN) else None
        )

    @property
    def is_overdue(self) -> bool:
        """Whether the time to decide, to run or to collect has passed."""
        return self.due_at is not None and self.due_at <= now()

    def read_page(self, number: int) -> Json | None:
        """Return one page of the result as it is stored, or None if there is no such page."""
        if number == 1:
            sealed = self.sealed_result
        else:
            sealed = self.pages.filter(number=number).values_list("sealed", flat=True).first()
        return self._decrypt(f"page {number}", sealed)

    def encrypt(self, part: str, value: Any) -> bytes:
        """Encrypt a value so that it can be read only as this part of this ticket."""
        return keyring.seal(msgspec.json.encode(value), self._label(part))

    def _decrypt(self, part: str, sealed: bytes | memoryview | None) -> Json | None:
        return msgspec.json.decode(keyring.unseal(sealed, self._label(part))) if sealed else None

    def _label(self, part: str) -> str:
        return f"ticket:{self.id}:{self.digest}:{part}"


class Page(models.Model):
    """Stores a long result's pages after the first, each in a row, so that reading one does not cost them all."""

    ticket = models.ForeignKey(Ticket, models.CASCADE, related_name="pages")
    number = models.PositiveIntegerField()
    sealed = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["ticket", "number"], name="one_page_per_number")]
