"""Defines the one state machine of tickets and skill runs, and the steps of their lives that both share.

    held ──approve──▶ ready ──claim──▶ running ──finish──▶ done
      │                 │ ◀──release──    └───────lose───▶ unknown
      └─────────────────┴──refuse, withdraw──▶ refused, withdrawn

A held call starts as `held`, a slow call and a skill's run as `running`, and a paged result as `done`. Each transition
is one conditional UPDATE, so that of all who try it at once exactly one succeeds.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum
from typing import Any, TypeVar

from django.db.models import QuerySet

from audit.log import Entry, LogTransaction
from mcpcenter.actions.calls.stale_decisions import recording_at_version
from mcpcenter.models.deferred_calls import DeferredCall
from mcpcenter.policy.types import Json

Deferred = TypeVar("Deferred", bound=DeferredCall)
State = DeferredCall.State


class Transition(Enum):
    """Lists the changes of state, each with the states that it may start from and the state that it leads to."""

    APPROVE = (State.HELD,), State.READY
    CLAIM = (State.READY,), State.RUNNING
    RELEASE = (State.RUNNING,), State.READY
    FINISH = (State.RUNNING,), State.DONE
    LOSE = (State.RUNNING,), State.UNKNOWN
    REFUSE = DeferredCall.WAITING, State.REFUSED
    WITHDRAW = DeferredCall.WAITING, State.WITHDRAWN
    ABANDON = (State.READY, State.RUNNING), State.DONE  # For a skill's run that will never be taken on.

    def __init__(self, sources: tuple[State, ...], target: State) -> None:
        self.sources = sources
        self.target = target


def select(deferred: Deferred) -> QuerySet[Deferred]:
    """Return the query for the stored row of a ticket or run."""
    return type(deferred)._default_manager.filter(pk=deferred.pk)


def move(rows: QuerySet[Deferred], transition: Transition, **values: Any) -> bool:
    """Make a transition on the rows whose state allows it, and set these values. Return whether any row moved."""
    model = rows.model
    movable = rows.filter(model.match_states(transition.sources))
    return movable.update(**model.encode_state(transition.target), **values) > 0


@contextmanager
def changing(model: type[DeferredCall], policy_version: int | None = None) -> Iterator[LogTransaction]:
    """Lock the log for a change to tickets or runs, of which waiting callers in every process then hear.

    Raises `StaleDecision` if the policy is no longer at the given version.
    """
    with recording_at_version(policy_version) as log:
        log.tickets_changed |= model.is_watched
        yield log


def collect(deferred: DeferredCall, event_fields: Json, policy_version: int) -> None:
    """Record that a caller is about to be told how a call ended. An identical call then runs anew."""
    with changing(type(deferred), policy_version) as log:
        select(deferred).update(joinable=False)
        log.append(Entry("call.collected", event_fields))


def stop_joining(deferred: DeferredCall) -> None:
    """Let an identical call run anew, although this one's result has not been collected."""
    rows = select(deferred)
    if deferred.is_watched:  # Callers who wait for a running ticket find it among the joinable ones, so it stays there.
        rows = rows.exclude(deferred.match_states([State.RUNNING]))
    if rows.exists():
        with changing(type(deferred)):
            rows.update(joinable=False)
