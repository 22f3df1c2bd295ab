"""Runs database work for async code on a fixed number of threads, however many callers there are."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, TypeVarTuple

from django.db import DEFAULT_DB_ALIAS, Error, connection, connections
from django.db.backends.base.base import BaseDatabaseWrapper

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")
RETRY_SECONDS = 1


class DatabaseThreads:
    """Runs functions on threads that each keep one database connection. `on_error` hears of every database error."""

    def __init__(self, threads: int, on_error: Callable[[], None] = lambda: None) -> None:
        self._on_error = on_error
        self._threads = ThreadPoolExecutor(threads, "database", self._register_connection)
        self._connections: list[BaseDatabaseWrapper] = []

    def __call__(self, work: Callable[[*Arguments], T], *arguments: *Arguments) -> asyncio.Future[T]:
        """Run `work` with these arguments on one of the threads."""

        def job() -> T:
            try:
                return work(*arguments)
            except Error:
                self._on_error()
                connection.close()  # Outside a request, a broken connection would stay broken.
                raise

        return asyncio.get_running_loop().run_in_executor(self._threads, job)

    async def run_with_retries(self, work: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        """Run `work` again after each database error, however long the database is away."""
        while True:
            try:
                return await self(work, *arguments)
            except Error:
                await asyncio.sleep(RETRY_SECONDS)

    async def close(self) -> None:
        """Wait for the work that is queued, and close the connections."""
        await asyncio.to_thread(self._shut_down)

    def _register_connection(self) -> None:
        own = connections[DEFAULT_DB_ALIAS]
        own.inc_thread_sharing()  # So that `close` may close it from another thread.
        self._connections.append(own)

    def _shut_down(self) -> None:
        self._threads.shutdown()
        for opened in self._connections:
            opened.close()
