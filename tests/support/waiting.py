"""Tests wait for a condition with these functions, and never for a fixed time."""

import time

DEFAULT_TIMEOUT_SECONDS = 30  # Only a failing test waits this long, so it allows for a very busy machine.
FIRST_PAUSE_SECONDS = 0.002
MAX_PAUSE_SECONDS = 0.05


def wait_until(condition, timeout=DEFAULT_TIMEOUT_SECONDS):
    """Call `condition` until it returns a true value, and return that value."""
    deadline = time.monotonic() + timeout
    pause = FIRST_PAUSE_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(pause)
        pause = min(pause * 1.5, MAX_PAUSE_SECONDS)
    return value
