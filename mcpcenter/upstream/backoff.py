"""Failing fast after repeated failures, and trying again ever less often."""

import time

from mcpcenter.upstream.failure import Failure

FIRST_PAUSE, LONGEST_PAUSE = 0.5, 15


class Backoff:
    def __init__(self, tolerated: int) -> None:
        self._tolerated = tolerated
        self._failures = 0
        self._pause = 0.0
        self._until = 0.0
        self._last: Failure | None = None

    def check(self) -> None:
        """Raises the last failure during a pause. After it, one caller goes through to find out."""
        if self._last and self._failures > self._tolerated:
            if time.monotonic() < self._until:
                raise Failure(self._last.cause, self._last.detail, remembered=True)
            self._pause = min(max(self._pause * 2, FIRST_PAUSE), LONGEST_PAUSE)
            self._until = time.monotonic() + self._pause

    def fail(self, failure: Failure) -> None:
        self._failures, self._last = self._failures + 1, failure
        self._until = time.monotonic() + max(self._pause, FIRST_PAUSE)

    def succeed(self) -> None:
        self._failures, self._pause, self._last = 0, 0.0, None
