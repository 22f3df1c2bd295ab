"""Owns the connections and the log's writer. `serve` keeps one; a task or command opens its own."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from cachetools import TTLCache
from django.conf import settings
from django.db import Error, connection

from audit import checkpoints
from mcpcenter.actions import leases, tokens
from mcpcenter.calls.auth.upstream_credentials import Logins
from mcpcenter.calls.discovery.rediscovery import Rediscovery
from mcpcenter.calls.relay.progress_and_questions import Question
from mcpcenter.calls.relay.subscribers import Audience, BetweenCalls
from mcpcenter.calls.runtime.audit_writer import Recorder
from mcpcenter.calls.runtime.connection_pools import Pools
from mcpcenter.calls.runtime.database import DatabaseThreads
from mcpcenter.calls.runtime.lease_keeper import Tenancy
from mcpcenter.calls.runtime.policy_watcher import PolicyWatcher
from mcpcenter.calls.runtime.refusal_throttle import Refusals
from mcpcenter.calls.runtime.usage_meter import Meter
from mcpcenter.queries.connections import Access

if TYPE_CHECKING:
    from mcpcenter.calls.pipeline.running_call import Flight

T = TypeVar("T")
POLL_SECONDS = 0.1
DRAIN_SECONDS = 5
logger = logging.getLogger(__name__)


class Runtime:
    serving: "Runtime | None" = None

    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self.tenancy = Tenancy()
        self.database = DatabaseThreads(threads=3, on_error=self.tenancy.doubt)
        self.recorder = Recorder(on_error=self.tenancy.doubt)
        self.refusals = Refusals(self.recorder)
        self.watcher = PolicyWatcher()
        self.used_tokens: set[int] = set()
        self.connected: TTLCache[int | None, bool] = TTLCache(100_000, ttl=3600)
        self.accesses: TTLCache[str, Access] = TTLCache(100_000, ttl=60)  # By the hash of an OAuth access token.
        self.outcomes: Counter[tuple[str, str]] = Counter()
        self.rediscovery = Rediscovery()
        self.audience = Audience(self.watcher, self.rediscovery.ask)
        self.logins = Logins(self.watcher, self.database, self.rediscovery.ask)
        self.pools = Pools(partial(BetweenCalls, self.audience, self.logins), self.logins.endpoint)
        self.meter = Meter()
        self.slots_taken: Counter[tuple[str, int]] = Counter()
        # The calls that run here under a ticket, each with the task that stores its result.
        self.flights: dict[str, tuple[Flight, asyncio.Task[None]]] = {}
        self.questions: TTLCache[str, tuple[Flight, Question]] = TTLCache(100_000, ttl=3600)
        self._tasks: set[asyncio.Task[Any]] = set()
        self._checkpoint = 0
        self.stop_by: float | None = None

    @classmethod
    @asynccontextmanager
    async def open(cls) -> AsyncIterator["Runtime"]:
        runtime = cls()
        await runtime.watcher.refresh()
        await runtime.tenancy.renew(runtime.database)
        await runtime._pool_usage()
        await runtime.recorder.measure_space()
        chores: list[tuple[float, Callable[[], Awaitable[object]]]] = [
            (POLL_SECONDS, runtime.watcher.refresh),
            (settings.LEASE_SECONDS / 5, runtime._keep_leases),
            (1, lambda: runtime.tenancy.settle_doubt(runtime.database, runtime._finish_begun_work)),
            (POLL_SECONDS, runtime.audience.announce_changes),
            (1, lambda: runtime.pools.tend(runtime.watcher.snapshot, runtime.audience.watched())),
            (2, lambda: runtime.pools.report(runtime.watcher.snapshot, runtime.database)),
            (1, runtime._pool_usage),
            (0.5, runtime.recorder.measure_space),
            (2, runtime._note_token_use),
            (2, runtime.watcher.reread_secrets),
            (10, runtime._write_checkpoint),
            (60, runtime._count_refusals),
        ]
        repeating = [asyncio.create_task(repeat(*chore)) for chore in chores]
        try:
            yield runtime
        finally:
            await runtime._drain()
            for task in repeating:
                task.cancel()
            await runtime._close()

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Work that outlives the request which began it."""
        task = self.loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _keep_leases(self) -> None:
        await self.tenancy.renew(self.database)
        await self.database(leases.release_expired)

    async def _finish_begun_work(self) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks)
        await self.recorder.catch_up(patience=DRAIN_SECONDS)

    async def _pool_usage(self) -> None:
        await self.meter.pool(self.database)

    async def _note_token_use(self) -> None:
        used, self.used_tokens = self.used_tokens, set()
        if used:
            await self.database(tokens.note_use, used)

    async def _write_checkpoint(self) -> None:
        self._checkpoint = await self.database(checkpoints.write, self._checkpoint)

    async def _count_refusals(self) -> None:
        self.refusals.end_minute()

    async def _drain(self) -> None:
        for flight, _question in self.questions.values():
            flight.cancel()  # Its host can no longer bring the answer.
        if self._tasks:
            left = DRAIN_SECONDS if self.stop_by is None else self.stop_by - time.monotonic()
            await asyncio.wait(self._tasks, timeout=max(left, 0))
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _close(self) -> None:
        await asyncio.gather(self.pools.close(), self.rediscovery.close())
        self.refusals.end_minute()
        await self.recorder.close()
        with suppress(Error, OSError):  # Another process closes what is left, once the lease lapses.
            await self.tenancy.release(self.database)
            await self._pool_usage()
            await self._note_token_use()
            await self._write_checkpoint()
        await self.watcher.close()
        await self.database.close()


async def repeat(seconds: float, chore: Callable[[], Awaitable[object]]) -> None:
    failing = False
    while True:
        await asyncio.sleep(seconds)
        try:
            await chore()
            failing = False
        except Exception:
            if not failing:
                logger.exception("Background work failed, and is being tried again")
            failing = True


def run_sync(work: Callable[[Runtime], Coroutine[Any, Any, T]]) -> T:
    """From a thread: on the runtime of `serve` if this is its process, or else on one opened for the purpose."""

    async def alone() -> T:
        async with Runtime.open() as runtime:
            return await work(runtime)

    connection.close()  # No connection is held while a server works.
    if serving := Runtime.serving:
        return asyncio.run_coroutine_threadsafe(work(serving), serving.loop).result()
    return asyncio.run(alone())
