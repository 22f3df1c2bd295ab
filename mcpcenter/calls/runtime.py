"""Owns the connections and the log's writer. `serve` keeps one; a task or command opens its own."""

import asyncio
import logging
import secrets
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

from django.conf import settings
from django.db import Error, connection

from audit import checkpoints
from mcpcenter.actions import leases, tokens
from mcpcenter.calls.database import Database
from mcpcenter.calls.recorder import Recorder
from mcpcenter.calls.refusals import Refusals
from mcpcenter.calls.watcher import Watcher
from mcpcenter.models import Lease
from mcpcenter.upstream.endpoint import Endpoint
from mcpcenter.upstream.pool import Pool

T = TypeVar("T")
POLL_SECONDS = 0.1
DRAIN_SECONDS = 5
logger = logging.getLogger(__name__)


class Runtime:
    serving: "Runtime | None" = None

    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self.database = Database(threads=3)
        self.recorder = Recorder()
        self.refusals = Refusals(self.recorder)
        self.watcher = Watcher()
        self.lease = Lease(id=secrets.token_hex(6))
        self.used_tokens: set[int] = set()
        self.outcomes: Counter[tuple[str, str]] = Counter()
        self._pools: dict[str, Pool] = {}
        self._outdated: list[Pool] = []
        self._tasks: set[asyncio.Task[Any]] = set()
        self._checkpoint = 0

    @classmethod
    @asynccontextmanager
    async def open(cls) -> AsyncIterator["Runtime"]:
        runtime = cls()
        await runtime.watcher.refresh()
        await runtime.database(leases.renew, runtime.lease)
        runtime.watcher.on_policy_change.append(runtime._retire_outdated_pools)
        chores: list[tuple[float, Callable[[], Awaitable[object]]]] = [
            (POLL_SECONDS, runtime.watcher.refresh),
            (settings.LEASE_SECONDS / 5, runtime._keep_leases),
            (1, runtime._close_unused),
            (2, runtime._note_token_use),
            (10, runtime._write_checkpoint),
            (60, runtime._count_refusals),
        ]
        repeating = [asyncio.create_task(_repeat(*chore)) for chore in chores]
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

    def pool(self, endpoint: Endpoint) -> Pool:
        pool = self._pools.get(endpoint.slug)
        if pool is None or (pool.endpoint is not endpoint and pool.endpoint != endpoint):
            if pool:
                self._outdated.append(pool)
            pool = self._pools[endpoint.slug] = Pool(endpoint)
        pool.endpoint = endpoint
        return pool

    def _retire_outdated_pools(self) -> None:
        endpoints = self.watcher.snapshot.endpoints
        for slug in [slug for slug, pool in self._pools.items() if pool.endpoint != endpoints.get(slug)]:
            self._outdated.append(self._pools.pop(slug))

    async def _close_unused(self) -> None:
        for pool in self._pools.values():
            pool.close_idle()
        for pool in [pool for pool in self._outdated if not pool.is_busy]:
            self._outdated.remove(pool)
            self.start(pool.close())

    async def _keep_leases(self) -> None:
        await self.database(leases.renew, self.lease)
        await self.database(leases.release_lapsed)

    async def _note_token_use(self) -> None:
        used, self.used_tokens = self.used_tokens, set()
        if used:
            await self.database(tokens.note_use, used)

    async def _write_checkpoint(self) -> None:
        self._checkpoint = await self.database(checkpoints.write, self._checkpoint)

    async def _count_refusals(self) -> None:
        self.refusals.end_minute()

    async def _drain(self) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=DRAIN_SECONDS)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _close(self) -> None:
        await asyncio.gather(*(pool.close() for pool in [*self._pools.values(), *self._outdated]))
        self.refusals.end_minute()
        await self.recorder.close()
        with suppress(Error):  # Another process closes what is left, once the lease lapses.
            await self.database(leases.release, self.lease)
            await self._note_token_use()
            await self._write_checkpoint()
        await self.watcher.close()
        await self.database.close()


async def _repeat(seconds: float, chore: Callable[[], Awaitable[object]]) -> None:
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
