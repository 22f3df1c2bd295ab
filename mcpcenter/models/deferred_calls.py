"""Defines what tickets and skill runs have in common: each is a call whose answer outlasts one request."""

from collections.abc import Collection
from datetime import timedelta
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import msgspec
from django.db import models
from django.db.models import Q
from django.utils.translation import gettext_lazy as _

from mcpcenter.policy.types import Grade, Json, ToolKind

TIME_TO_COLLECT = timedelta(hours=1)


class ToolNames(NamedTuple):
    """Holds the names by which events refer to a tool, which outlive the tool."""

    exposed: str  # As hosts see it.
    server: str
    own: str  # As its server calls it.


class OriginalCall(msgspec.Struct, frozen=True, kw_only=True):
    """Gives types to the stored fields of the original call that later requests act on."""

    name: str
    server: str
    tool: str
    kind: ToolKind = msgspec.field(name="type")
    grade: Grade
    member_id: int = msgspec.field(name="actor_id")
    token_id: int | None
    role: str | None = None
    source: str | msgspec.UnsetType | None = msgspec.UNSET
    host: str | None = None
    host_version: str | None = None
    session: str | None = None
    trace_id: str
    has_masked_arguments: bool = msgspec.field(default=False, name="arguments_masked")
    # These three are set if the call is a step of a skill.
    skill: str = ""
    step_id: str = msgspec.field(default="", name="step")
    run_digest: str = ""

    @property
    def names(self) -> ToolNames:
        """The names of the tool that was called."""
        return ToolNames(self.name, self.server, self.tool)


class DeferredCall(models.Model):
    """Holds the fields and states that `Ticket` and `Run` share. `actions.calls.state_machine` changes the states."""

    class State(models.TextChoices):
        """Lists the states. A skill's run is only ever ready, running or done."""

        HELD = "held", _("waiting for approval")
        READY = "ready", _("approved, not run yet")
        RUNNING = "running", _("running")
        DONE = "done", _("ran")
        UNKNOWN = "unknown", _("outcome unknown")
        REFUSED = "refused", _("refused")
        WITHDRAWN = "withdrawn", _("withdrawn")

    WAITING = (State.HELD, State.READY)

    digest = models.CharField(max_length=64, db_index=True)  # Of member, tool and arguments.
    record_text = models.TextField()  # The fields that all of the call's events share.
    lease = models.CharField(max_length=32, blank=True)  # Of the process that runs it.
    # Until its end has been told to the caller, an identical call joins this one.
    joinable = models.BooleanField(default=True)

    event_field: ClassVar[str]  # The field in which events hold its id.
    is_watched: ClassVar[bool]  # Whether every process keeps the open ones in memory, and must hear of each change.

    class Meta:
        abstract = True

    @classmethod
    def match_states(cls, states: Collection["DeferredCall.State"]) -> Q:
        """Return the condition that a row is in one of these states."""
        raise NotImplementedError

    @classmethod
    def encode_state(cls, state: "DeferredCall.State") -> dict[str, Any]:
        """Return the column values that put a row in this state."""
        raise NotImplementedError

    @property
    def current_state(self) -> "DeferredCall.State":
        """The state that this row was in when it was read."""
        raise NotImplementedError

    @cached_property
    def call(self) -> OriginalCall:
        """The original call."""
        return msgspec.json.decode(self.record_text, type=OriginalCall)

    @cached_property
    def record(self) -> Json:
        """The original call's event fields, for writing its later events and for showing it."""
        return msgspec.json.decode(self.record_text, type=Json)
