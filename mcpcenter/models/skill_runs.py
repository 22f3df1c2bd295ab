"""Stores how far each call of a skill has come."""

from collections.abc import Collection
from functools import cached_property
from typing import Any

import msgspec
from django.db import models
from django.db.models import Q

from audit import keyring
from mcpcenter.models.deferred_calls import DeferredCall
from mcpcenter.models.tickets import new_ticket_id
from mcpcenter.models.users import User
from mcpcenter.policy.types import Json

State = DeferredCall.State
# A run has no column for its state, which follows from whether it is done and whether a process has leased it.
STATE_CONDITIONS = {
    State.READY: Q(is_done=False, lease=""),
    State.RUNNING: Q(is_done=False) & ~Q(lease=""),
    State.DONE: Q(is_done=True),
}
STATE_COLUMNS: dict[State, dict[str, Any]] = {
    State.READY: {"lease": ""},
    State.RUNNING: {},  # Whoever claims it sets the lease.
    State.DONE: {"is_done": True, "lease": ""},
}


class Journal(msgspec.Struct):
    """Holds the inputs and results of a run. It is stored encrypted."""

    inputs: Json
    steps: Json = {}  # The result of each step that is done.
    pages: list[Json] = []  # The answer, once there is one.
    output: Any = None

    @property
    def variables(self) -> Json:
        """What the expressions of a skill can refer to."""
        return {"inputs": self.inputs, "steps": self.steps}


class Run(DeferredCall):
    """Stands for one call of a skill, which one request at a time takes on from step to step."""

    id = models.CharField(primary_key=True, max_length=16, default=new_ticket_id)
    member = models.ForeignKey(User, models.CASCADE, related_name="runs")
    fingerprint = models.CharField(max_length=64)  # Of the skill as it was.
    sealed = models.BinaryField()  # The journal.
    started = models.BigIntegerField()  # The number of its first event.
    ticket = models.CharField(max_length=16, blank=True)  # Of the step that it is at.
    is_done = models.BooleanField(default=False)
    due_at = models.DateTimeField(db_index=True)

    event_field = "run"
    is_watched = False

    @classmethod
    def match_states(cls, states: Collection[State]) -> Q:
        return Q(*(STATE_CONDITIONS[state] for state in states), _connector=Q.OR)

    @classmethod
    def encode_state(cls, state: State) -> dict[str, Any]:
        return STATE_COLUMNS[state]

    @property
    def current_state(self) -> State:
        if self.is_done:
            return State.DONE
        return State.RUNNING if self.lease else State.READY

    @cached_property
    def journal(self) -> Journal:
        """The decrypted journal. Changes to it are stored only after `encrypt_journal`."""
        return msgspec.json.decode(keyring.unseal(self.sealed, f"run:{self.id}"), type=Journal)

    def encrypt_journal(self) -> None:
        """Put the journal as it is now into the `sealed` field."""
        self.sealed = keyring.seal(msgspec.json.encode(self.journal), f"run:{self.id}")
