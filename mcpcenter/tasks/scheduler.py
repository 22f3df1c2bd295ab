"""This module sends each periodic job when it is due, from the Celery worker's own timer.

Celery's beat is not used. It goes by the wall clock, so it sends nothing for as long as that has been set back, and it
needs a process of its own or a single instance among all workers.
"""

from contextlib import suppress
from typing import Any

from celery import bootsteps
from kombu.exceptions import OperationalError

from mcpcenter.tasks.job_runner import PERIODIC_JOBS


class Scheduler(bootsteps.StartStopStep):
    """Celery starts this step of the consumer whenever it has connected to the broker, and stops it in between."""

    requires = ("celery.worker.consumer.tasks:Tasks",)

    def __init__(self, consumer: Any, **options: Any) -> None:
        super().__init__(consumer, **options)
        self._timers: list[Any] = []

    def start(self, consumer: Any) -> None:
        for task, interval in PERIODIC_JOBS:
            _send(task, interval)
            self._timers.append(consumer.timer.call_repeatedly(interval, _send, (task, interval)))

    def stop(self, consumer: Any) -> None:
        while self._timers:
            self._timers.pop().cancel()

    def shutdown(self, consumer: Any) -> None:
        self.stop(consumer)


def _send(task: Any, interval: float) -> None:
    with suppress(OperationalError, OSError):  # The consumer reports a broker that is down.
        task.apply_async(expires=interval)
