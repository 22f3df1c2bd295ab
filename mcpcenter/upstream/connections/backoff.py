"""Failing fast after repeated failures, and trying again ever less often."""

import time

from mcpcenter.upstream.errors import UpstreamError

FIRST_PAUSE_SECONDS, MAX_PAUSE_SECONDS = 0.5, 15


class Backoff:
    def __init__(self, tolerated: int) -> None:
        self._tolerated = tolerated
        self._failures = 0
        self._pause = 0.0
        self._until = 0.0
        self._last: UpstreamError | None = None

    def raise_if_paused(self) -> None:
        """Raises the last failure during a pause. After it, one caller goes through to find out."""
        if self._last and self._failures > self._tolerated:
            if time.monotonic() < self._until:
                raise UpstreamError(self._last.cause, self._last.detail, is_from_backoff=True)
            self._pause = min(max(self._pause * 2, FIRST_PAUSE_SECONDS), MAX_PAUSE_SECONDS)
            self._until = time.monotonic() + self._pause

    def record_failure(self, failure: UpstreamError) -> None:
        self._failures, self._last = self._failures + 1, failure
        self._until = time.monotonic() + max(self._pause, FIRST_PAUSE_SECONDS)

    def record_success(self) -> None:
        self._failures, self._pause, self._last = 0, 0.0, None
