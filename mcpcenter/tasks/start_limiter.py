"""This module spreads out the starts of tasks, without letting tasks that hang hold up the others."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Condition, Lock


class StartLimiter:
    """A limiter is a semaphore that takes a slot back after `hold_seconds`, even if its task is still running."""

    def __init__(self, slots: int, hold_seconds: float) -> None:
        self._slots = slots
        self._hold_seconds = hold_seconds
        self._held_until: dict[object, float] = {}
        self._released = Condition()
        self._first_in_line = Lock()  # Only its holder wakes up when a slot becomes free.

    @contextmanager
    def take_slot(self) -> Iterator[None]:
        """Wait for a free slot, and hold it until the block ends or its time is up."""
        holder = object()
        with self._first_in_line, self._released:
            while (delay := self._seconds_until_free()) > 0:
                self._released.wait(delay)
            self._held_until[holder] = time.monotonic() + self._hold_seconds
        try:
            yield
        finally:
            with self._released:
                del self._held_until[holder]
                self._released.notify()

    def _seconds_until_free(self) -> float:
        if len(self._held_until) < self._slots:
            return 0
        return sorted(self._held_until.values())[-self._slots] - time.monotonic()
