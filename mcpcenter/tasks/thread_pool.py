"""This module is the worker's pool, which runs every task in a thread of its own.

Celery's pools have a fixed number of slots, which enough hanging servers would fill. Its prefork pool would also cost
a process for each slot, and those processes survive a `kill -9` of their parent.
"""

from collections.abc import Callable
from threading import Thread
from typing import Any

from celery.concurrency.base import BasePool, apply_target


class ThreadPerTaskPool(BasePool):
    """This pool never makes a task wait for another. A `StartLimiter` keeps too many from starting at once."""

    body_can_be_buffer = True
    signal_safe = False

    def on_start(self) -> None:
        self._threads: list[Thread] = []

    def on_apply(  # type: ignore[override]  # The stubs omit the result, of which Celery keeps a weak reference.
        self,
        target: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        callback: Callable[..., Any],
        accept_callback: Callable[..., Any],
        **options: Any,
    ) -> Thread:
        thread = Thread(target=apply_target, args=(target, args, kwargs, callback, accept_callback), daemon=True)
        thread.start()
        self._threads = [*filter(Thread.is_alive, self._threads), thread]
        return thread

    def on_stop(self) -> None:
        for thread in self._threads:
            thread.join()
