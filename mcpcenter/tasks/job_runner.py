"""This module turns plain functions into Celery tasks that run once at a time and within a time limit."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from enum import StrEnum
from typing import Any

from celery import Task
from django.db import Error, OperationalError, connection

from mcpcenter.actions.operations.job_status import claim_run, record_job_failure
from mcpcenter.tasks.celery_app import app
from mcpcenter.tasks.locks import process_locks, try_lock_among_workers
from mcpcenter.tasks.start_limiter import StartLimiter
from mcpcenter.tasks.time_limits import watchdog

DEFAULT_TIME_LIMIT_SECONDS = 300
HARD_LIMIT_MARGIN_SECONDS = 30
# Recording a start is a write, which costs a more frequent job more than an extra run does.
MIN_CLAIMED_INTERVAL_SECONDS = 30
# For a more frequent job, the next run comes as soon as a retry would.
MIN_RETRIED_INTERVAL_SECONDS = 60
RETRY_OPTIONS = {"autoretry_for": (OperationalError,), "max_retries": 3, "retry_backoff": 10}

PERIODIC_JOBS: list[tuple["Task[[], None]", int]] = []  # Each has its interval in seconds.


class Lane(StrEnum):
    """A task waits for its start only behind tasks of the same lane."""

    PERIODIC = "periodic"
    CHANNEL = "channel"
    SKILL_CHECK = "skill_check"
    LOAD_CHECK = "load_check"
    URL_SERVER = "url_server"
    PROCESS_SERVER = "process_server"
    FAILING_URL_SERVER = "failing_url_server"
    FAILING_PROCESS_SERVER = "failing_process_server"


_LIMITERS = {
    Lane.PERIODIC: StartLimiter(slots=4, hold_seconds=0.5),
    Lane.CHANNEL: StartLimiter(slots=4, hold_seconds=0.25),
    Lane.SKILL_CHECK: StartLimiter(slots=1, hold_seconds=60),
    Lane.LOAD_CHECK: StartLimiter(slots=1, hold_seconds=3600),  # Two at once would spoil each other's timings.
    Lane.URL_SERVER: StartLimiter(slots=8, hold_seconds=0.25),
    Lane.PROCESS_SERVER: StartLimiter(slots=8, hold_seconds=3),  # A process needs about that long to start.
    Lane.FAILING_URL_SERVER: StartLimiter(slots=4, hold_seconds=0.25),
    Lane.FAILING_PROCESS_SERVER: StartLimiter(slots=4, hold_seconds=3),
}


class _Job(Task):  # type: ignore[type-arg]  # Only its stubs are generic.
    """This base of all tasks counts their failures, for the home page and the metrics."""

    def on_failure(self, exc: Exception, task_id: str, args: Any, kwargs: Any, einfo: Any) -> None:
        with suppress(Error):  # Celery logs the failure in any case.
            record_job_failure(self.name)


def periodic_job(
    *, every: int, time_limit: int = DEFAULT_TIME_LIMIT_SECONDS
) -> Callable[[Callable[[], None]], "Task[[], None]"]:
    """Make a function a task that runs every so many seconds, and only once however many workers are sent it."""

    def register(work: Callable[[], None]) -> "Task[[], None]":
        def run(task: _Job) -> None:
            with _take_turn(task, task.name, Lane.PERIODIC) as has_turn:
                if has_turn and _is_due(task, every):
                    work()

        options = RETRY_OPTIONS if every >= MIN_RETRIED_INTERVAL_SECONDS else {}
        task: Task[[], None] = _register(run, work.__name__, time_limit, options)
        PERIODIC_JOBS.append((task, every))
        return task

    return register


def item_job(*, time_limit: int) -> Callable[[Callable[..., None]], "Task[..., None]"]:
    """Make a function of a row's id a task, which is sent with `delay(lane, row_id, ...)`.

    It never runs twice at once for one row, but it may be sent twice, so it must check that its work is still due.
    It is not retried, since the periodic job that sent it finds the row due again.
    """

    def register(work: Callable[..., None]) -> "Task[..., None]":
        def run(task: _Job, lane: str, row_id: int, *arguments: Any) -> None:
            with _take_turn(task, f"{task.name}-{row_id}", Lane(lane)) as has_turn:
                if has_turn:
                    work(row_id, *arguments)

        task: Task[..., None] = _register(run, work.__name__, time_limit, {})
        return task

    return register


def _register(run: Callable[..., None], name: str, time_limit: int, options: dict[str, Any]) -> Any:
    hard_limit = time_limit + HARD_LIMIT_MARGIN_SECONDS
    return app.task(name=name, base=_Job, bind=True, soft_time_limit=time_limit, time_limit=hard_limit, **options)(run)


def _is_due(task: _Job, interval_seconds: int) -> bool:
    if task.request.retries or interval_seconds < MIN_CLAIMED_INTERVAL_SECONDS:
        return True
    return claim_run(task.name, timedelta(seconds=interval_seconds * 0.9))  # Messages arrive a little unevenly.


@contextmanager
def _take_turn(task: _Job, lock_name: str, lane: Lane) -> Iterator[bool]:
    """Yield False if the same work is waiting or running. Otherwise wait in the lane, and start the time limits."""
    assert task.soft_time_limit and task.time_limit
    with process_locks.try_lock(lock_name) as is_first:
        if not is_first:
            yield False
            return
        with (
            _LIMITERS[lane].take_slot(),
            watchdog.limit(lock_name, task.soft_time_limit, task.time_limit),
            try_lock_among_workers(lock_name) as has_lock,
        ):
            try:
                yield has_lock
            finally:
                connection.close()
