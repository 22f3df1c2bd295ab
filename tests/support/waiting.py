"""Tests wait for a condition with these functions, and never for a fixed time."""

import time

DEFAULT_TIMEOUT_SECONDS = 30  # Only a failing test waits this long, so it allows for a very busy machine.
POLL_SECONDS = 0.02


def wait_until(condition, timeout=DEFAULT_TIMEOUT_SECONDS):
    """Call `condition` until it returns a true value, and return that value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(POLL_SECONDS)
    return value
