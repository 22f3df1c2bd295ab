"""Runs the asyncio tasks that outlive a request, and those that repeat for as long as the process serves."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")
DRAIN_SECONDS = 5
logger = logging.getLogger(__name__)


class BackgroundTasks:
    """Keeps track of tasks, so that a process can let them end before it stops."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._running: set[asyncio.Task[Any]] = set()
        self._repeating: list[asyncio.Task[None]] = []

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Start work that goes on after the request which began it has ended."""
        task = self._loop.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        return task

    def repeat(self, seconds: float, job: Callable[[], Awaitable[object]]) -> asyncio.Task[None]:
        """Run a job again and again with this pause, also after it has failed."""
        task = self._loop.create_task(_repeat(seconds, job))
        self._repeating.append(task)
        return task

    async def wait(self, timeout: float | None = None) -> None:
        """Wait for the work that has been started so far."""
        if self._running:
            await asyncio.wait(self._running, timeout=timeout)

    async def stop(self, deadline: float | None) -> None:
        """Let started work run until the deadline, or briefly if there is none, and then cancel every task."""
        await self.wait(DRAIN_SECONDS if deadline is None else max(deadline - time.monotonic(), 0))
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)
        for task in self._repeating:
            task.cancel()


async def _repeat(seconds: float, job: Callable[[], Awaitable[object]]) -> None:
    is_failing = False
    while True:
        await asyncio.sleep(seconds)
        try:
            await job()
            is_failing = False
        except Exception:
            if not is_failing:
                logger.exception("Background work failed, and is being tried again")
            is_failing = True
