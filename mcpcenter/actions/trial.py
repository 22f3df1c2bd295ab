"""Making a change only to see its effect."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from audit.log import recording
from mcpcenter.queries import snapshot
from mcpcenter.queries.actor import Actor
from mcpcenter.queries.what_if import Effect, effect_of

T = TypeVar("T")


class _RollBack(Exception):
    pass


def rolled_back(change: Callable[[], T]) -> T:
    """A trial is the real change, undone.

    Only the database is rolled back. A change that is then made for real must read its rows itself, each time.
    """
    with suppress(_RollBack), recording():
        result = change()
        raise _RollBack
    return result


def try_out(change: Callable[[], object], *, by: Actor) -> Effect:
    before = snapshot.current()
    _, after = rolled_back(lambda: (change(), snapshot.current()))
    return effect_of(before, after, by)  # Slow, so after the head is let go.
