"""A task is interrupted at its soft limit, and its worker is replaced at its hard limit."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import pytest

from mcpcenter.actions.skip_failing_rows import TimeLimitExceeded, run_for_each
from mcpcenter.tasks import jobs, time_limits
from mcpcenter.tasks.start_limiter import StartLimiter
from mcpcenter.tasks.time_limits import Watchdog, watchdog


@contextmanager
def blocked_task(own_watchdog, name, seconds):
    """Keep a task with this time limit running in another thread during the block."""
    started = Event()
    released = Event()

    def block():
        with own_watchdog.limit(name, seconds, seconds):
            started.set()
            released.wait()

    with ThreadPoolExecutor(1) as thread:
        thread.submit(block)
        started.wait()
        try:
            yield
        finally:
            released.set()


def test_a_job_is_interrupted_at_its_soft_limit_and_can_run_again(database, monkeypatch):
    def never_end():
        while True:
            watchdog.interrupt_overdue_tasks()

    monkeypatch.setattr(jobs.roll_up_events, "soft_time_limit", 0.01)
    monkeypatch.setattr("mcpcenter.actions.audit_log.rollups.roll_up_new_events", never_end)
    for _ in range(2):
        with pytest.raises(TimeLimitExceeded):
            jobs.roll_up_events()


def test_the_time_limit_ends_a_loop_that_skips_failing_rows():
    attempted = []

    def time_out(item):
        attempted.append(item)
        raise TimeLimitExceeded

    with pytest.raises(TimeLimitExceeded):
        run_for_each([1, 2], time_out)
    assert attempted == [1]


def test_a_stuck_task_ends_the_worker_but_not_before_a_running_verification():
    own_watchdog = Watchdog()
    verification = blocked_task(own_watchdog, "verify", 3600)
    verification.__enter__()
    with blocked_task(own_watchdog, "stuck", 0):
        assert own_watchdog.find_reason_to_exit() is None
        verification.__exit__(None, None, None)
        with blocked_task(own_watchdog, "later", 3600):
            assert "stuck is past its time limit" in own_watchdog.find_reason_to_exit()


def test_a_worker_that_receives_nothing_ends(monkeypatch):
    own_watchdog = Watchdog()
    assert own_watchdog.find_reason_to_exit() is None
    monkeypatch.setattr(time_limits, "MAX_IDLE_SECONDS", -1)
    assert "received no task" in own_watchdog.find_reason_to_exit()


def test_a_task_that_hangs_gives_its_slot_to_the_next():
    limiter = StartLimiter(slots=1, hold_seconds=0.01)
    with limiter.take_slot(), limiter.take_slot(), limiter.take_slot():
        pass
