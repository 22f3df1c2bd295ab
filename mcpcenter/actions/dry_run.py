"""Making a change only to see its effect."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from audit.log import log_transaction
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.policy.change_effects import ChangeEffect, compute_change_effect
from mcpcenter.queries.policy_snapshot import snapshot

T = TypeVar("T")


class _RollBack(Exception):
    pass


def run_and_roll_back(change: Callable[[], T]) -> T:
    """A trial is the real change, undone.

    Only the database is rolled back. A change that is then made for real must read its rows itself, each time.
    """
    with suppress(_RollBack), log_transaction():
        result = change()
        raise _RollBack
    return result


def preview_change(change: Callable[[], object], *, by: Actor) -> ChangeEffect:
    before = snapshot.get_snapshot()
    _, after = run_and_roll_back(lambda: (change(), snapshot.get_snapshot()))
    return compute_change_effect(before, after, by)  # Slow, so after the head is let go.
