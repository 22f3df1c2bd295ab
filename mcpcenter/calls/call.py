"""Describes a call as an interface hands it in: who asks for what, and where the request came from."""

import os
import re
from dataclasses import dataclass, field
from functools import lru_cache

import msgspec

from mcpcenter.policy.decision import Caller, Reason
from mcpcenter.policy.types import Json, ToolKind
from mcpcenter.queries.auth.actor import Interface
from mcpcenter.upstream.connection_owner import ConnectionOwner, OwnerKind

MAX_NAME_LENGTH = 200  # An unknown name is cut to this in its event and its answer.
TRACEPARENT = re.compile(r"[0-9a-f]{2}-([0-9a-f]{32})-[0-9a-f]{16}-[0-9a-f]{2}")


class Origin(msgspec.Struct, omit_defaults=True):
    """Says where a request came from. Its events get each field that is set, under the field's encoded name."""

    interface: Interface = msgspec.field(name="door")
    source: str | msgspec.UnsetType | None = msgspec.UNSET  # The client's IP address.
    host: str | None = None
    host_version: str | None = None
    session: str | None = None
    trace_id: str | None = None
    check: str | None = None  # The name of the check that makes the call.


class SkillStepRef(msgspec.Struct, frozen=True):
    """Identifies the step of a skill's run that a call carries out. Its events get these fields."""

    skill: str
    run_id: str = msgspec.field(name="run")
    step_id: str = msgspec.field(name="step")
    run_digest: str


@dataclass(slots=True)
class Call:
    """Asks for one tool, resource or prompt on behalf of a caller."""

    caller: Caller
    kind: ToolKind
    name: str
    arguments: Json
    origin: Origin
    server: str | None = None  # Set at a server's own address, where tools have the server's names.
    extra_params: Json = field(default_factory=dict)  # The request's other parameters, which are passed on.
    auxiliary_method: str | None = None  # A method that does not use the item, but completes or subscribes to it.
    step: SkillStepRef | None = None
    run_when_approved: bool = False  # The requester has chosen so for the skill of which this is a step.
    joins_repeats: bool = True  # Whether it may share a skill's run with an identical call.


class CallerRejected(Exception):
    """The caller's token or role is not valid, so the whole request fails instead of one call."""

    def __init__(self, reason: Reason) -> None:
        self.reason = reason


def get_connection_owner(caller: Caller) -> ConnectionOwner:
    """Return whose connections to use: the token's or, in the console, the member's."""
    return _make_owner(caller.token_id, caller.member_id)


@lru_cache(maxsize=4096)  # Each call asks three times.
def _make_owner(token_id: int | None, member_id: int) -> ConnectionOwner:
    return ConnectionOwner(OwnerKind.TOKEN, token_id) if token_id else ConnectionOwner(OwnerKind.CONSOLE, member_id)


def make_trace_id(traceparent: object = None) -> str:
    """Return the trace id in a W3C `traceparent` value, or a new one if there is no valid value."""
    match = TRACEPARENT.fullmatch(traceparent) if isinstance(traceparent, str) else None
    return match[1] if match else os.urandom(16).hex()
