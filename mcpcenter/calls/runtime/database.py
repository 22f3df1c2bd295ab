"""Database work from async code, on a fixed few threads, however many callers there are."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, TypeVarTuple

from django.db import DEFAULT_DB_ALIAS, Error, connection, connections
from django.db.backends.base.base import BaseDatabaseWrapper

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


class DatabaseThreads:
    def __init__(self, threads: int, on_error: Callable[[], None] = lambda: None) -> None:
        self._on_error = on_error
        self._threads = ThreadPoolExecutor(threads, "database", self._note_connection)
        self._connections: list[BaseDatabaseWrapper] = []

    def _note_connection(self) -> None:
        self._connections.append(connections[DEFAULT_DB_ALIAS])
        self._connections[-1].inc_thread_sharing()  # So that `close` may close it.

    def __call__(self, work: Callable[[*Arguments], T], *arguments: *Arguments) -> asyncio.Future[T]:
        def job() -> T:
            try:
                return work(*arguments)
            except Error:
                self._on_error()
                connection.close()  # Outside a request, a broken connection would stay broken.
                raise

        return asyncio.get_running_loop().run_in_executor(self._threads, job)

    async def close(self) -> None:
        await asyncio.to_thread(self._shut_down)

    def _shut_down(self) -> None:
        self._threads.shutdown()
        for opened in self._connections:
            opened.close()
