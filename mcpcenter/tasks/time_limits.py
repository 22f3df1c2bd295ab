"""This module enforces the time limits of tasks, which Celery itself does only in its prefork and gevent pools.

At its soft limit, a task gets `TimeLimitExceeded` in its thread. A task that is blocked outside Python does not
notice that, and a thread cannot be killed. So at the hard limit the process exits, and its supervisor starts another.
"""

import ctypes
import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from threading import Event, Lock, get_ident
from typing import NoReturn

from mcpcenter.actions.skip_failing_rows import TimeLimitExceeded

# Jobs are sent every few seconds. After this long without one, the consumer hangs or the broker is down.
MAX_IDLE_SECONDS = 300
logger = logging.getLogger(__name__)


@dataclass(slots=True, eq=False)
class _RunningTask:
    """This holds a task's start and deadlines, on the monotonic clock."""

    name: str
    thread_id: int
    started_at: float
    soft_deadline: float
    hard_deadline: float
    was_interrupted: bool = False


class Watchdog:
    """The watchdog knows the tasks that run in this process, and acts on those that run for too long."""

    def __init__(self) -> None:
        self._tasks: list[_RunningTask] = []
        self._last_start = time.monotonic()
        self._lock = Lock()

    @contextmanager
    def limit(self, name: str, soft_seconds: float, hard_seconds: float) -> Iterator[None]:
        """Apply time limits to the current thread while the block runs."""
        now = time.monotonic()
        task = _RunningTask(name, get_ident(), now, now + soft_seconds, now + hard_seconds)
        with self._lock:
            self._tasks.append(task)
            self._last_start = now
        try:
            yield
        finally:
            with self._lock:
                self._tasks.remove(task)

    def run(self) -> NoReturn:
        """Check the limits every second, and end the process once it needs replacing."""
        while not (reason := self.find_reason_to_exit()):
            self.interrupt_overdue_tasks()
            Event().wait(1)
        logger.error("The background worker exits, because %s.", reason)
        os._exit(1)

    def interrupt_overdue_tasks(self) -> None:
        """Raise `TimeLimitExceeded`, once, in the thread of each task that is past its soft limit."""
        with self._lock:
            for task in self._tasks:
                if not task.was_interrupted and time.monotonic() >= task.soft_deadline:
                    task.was_interrupted = True
                    exception = ctypes.py_object(TimeLimitExceeded)
                    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(task.thread_id), exception)

    def find_reason_to_exit(self) -> str | None:
        """Return why the process must be replaced now, or None."""
        now = time.monotonic()
        with self._lock:
            tasks = list(self._tasks)
        if not tasks:
            is_idle = now - self._last_start > MAX_IDLE_SECONDS
            return f"it has received no task for {MAX_IDLE_SECONDS} s" if is_idle else None
        stuck = min(tasks, key=lambda task: task.hard_deadline)
        if now < stuck.hard_deadline:
            return None
        # Tasks that were running already may finish. Otherwise a job that gets stuck every time would cut short
        # every verification of a long log.
        if any(task.started_at < stuck.hard_deadline and now < task.hard_deadline for task in tasks):
            return None
        return f"{stuck.name} is past its time limit and cannot be interrupted"


watchdog = Watchdog()
