"""This module makes a change only to see its effect. A dry run is the real change, rolled back."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from audit.log import log_transaction
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.policy.change_effects import ChangeEffect, compute_change_effect
from mcpcenter.queries.policy_snapshot import snapshot

T = TypeVar("T")


class _RollBack(Exception):
    """Raising this ends a dry run's transaction without committing it."""


def run_and_roll_back(change: Callable[[], T]) -> T:
    """Make the change, undo it, and return its result.

    Only the database is rolled back. A change that is then made for real must read its rows itself, each time.
    """
    with suppress(_RollBack), log_transaction():
        result = change()
        raise _RollBack
    return result


def preview_change(change: Callable[[], object], *, by: Actor) -> ChangeEffect:
    """Return who would gain or lose access by the change, and which recorded calls it would decide differently."""

    def load_changed_policy() -> snapshot.CenterSnapshot:
        change()
        return snapshot.get_snapshot()

    before = snapshot.get_snapshot()
    after = run_and_roll_back(load_changed_policy)
    return compute_change_effect(before, after, by)  # This is slow, so it runs after the lock is released.
