"""Fails fast after repeated errors, and lets a request through at growing intervals."""

import time

from mcpcenter.upstream.errors import UpstreamError

TOLERATED_SERVER_FAILURES = 2  # In a row, by anyone.
TOLERATED_OWNER_FAILURES = 1  # In a row, on one caller's own connection.
FIRST_PAUSE_SECONDS = 0.5
MAX_PAUSE_SECONDS = 15


class Backoff:
    """Counts consecutive failures, and pauses requests once there are more than it tolerates."""

    def __init__(self, tolerated_failures: int) -> None:
        self._tolerated_failures = tolerated_failures
        self._failures = 0
        self._pause_seconds = 0.0
        self._paused_until = 0.0
        self._last_error: UpstreamError | None = None

    def raise_if_paused(self) -> None:
        """Raise the last error during a pause. After the pause, let one caller through and start a longer one."""
        if self._last_error and self._failures > self._tolerated_failures:
            if time.monotonic() < self._paused_until:
                raise UpstreamError(self._last_error.cause, self._last_error.detail, is_from_backoff=True)
            self._pause_seconds = min(max(self._pause_seconds * 2, FIRST_PAUSE_SECONDS), MAX_PAUSE_SECONDS)
            self._paused_until = time.monotonic() + self._pause_seconds

    def record_failure(self, error: UpstreamError) -> None:
        self._failures += 1
        self._last_error = error
        self._paused_until = time.monotonic() + max(self._pause_seconds, FIRST_PAUSE_SECONDS)

    def record_success(self) -> None:
        self._failures = 0
        self._pause_seconds = 0.0
        self._last_error = None
