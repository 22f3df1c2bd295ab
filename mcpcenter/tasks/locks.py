"""This module keeps a task from running in two workers at once. A lock is released when its process dies."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from threading import Lock
from typing import Any
from zlib import crc32

from django.db import Error, connection

from audit.database import connect_without_pool, exclusive_lock

LOCK_CLASS = crc32(b"mcpcenter task") >> 1  # The first half of each advisory lock's key, as a signed 32-bit integer.


class ProcessLocks:
    """These locks exclude only the other threads of this process, and so cost nothing to hold while waiting."""

    def __init__(self) -> None:
        self._held: set[str] = set()
        self._mutex = Lock()

    @contextmanager
    def try_lock(self, name: str) -> Iterator[bool]:
        """Yield whether the lock was free, and hold it during the block if so."""
        with self._mutex:
            was_free = name not in self._held
            self._held.add(name)
        try:
            yield was_free
        finally:
            if was_free:
                self._held.discard(name)


class _AdvisoryLocks:
    """These PostgreSQL locks share one connection, so that forty hanging checks do not hold forty connections.

    PostgreSQL grants a lock again to the connection that holds it, so they exclude only other processes.
    """

    def __init__(self) -> None:
        self._connection: Any = None
        self._users = 0
        self._mutex = Lock()

    @contextmanager
    def try_lock(self, name: str) -> Iterator[bool]:
        """Yield whether no other process holds the lock, and hold it during the block if so."""
        with self._keep_connection():
            was_free = self._call("pg_try_advisory_lock", name)
            try:
                yield was_free
            finally:
                if was_free:
                    with suppress(Error):  # A connection that is lost holds no lock.
                        self._call("pg_advisory_unlock", name)

    @contextmanager
    def _keep_connection(self) -> Iterator[None]:
        """Count a user of the connection, and close it after the last, so that none sits idle and goes stale."""
        with self._mutex:
            self._users += 1
        try:
            yield
        finally:
            with self._mutex:
                self._users -= 1
                if not self._users and self._connection:
                    self._connection.close()

    def _call(self, function: str, name: str) -> bool:
        with self._mutex, connection.wrap_database_errors:
            if self._connection is None or self._connection.closed:
                self._connection = connect_without_pool()
            key = crc32(name.encode()) >> 1
            return bool(self._connection.execute(f"SELECT {function}({LOCK_CLASS}, {key})").fetchone()[0])


process_locks = ProcessLocks()
_advisory_locks = _AdvisoryLocks()


def try_lock_among_workers(name: str) -> AbstractContextManager[bool]:
    """Yield whether no other worker holds this lock, and hold it during the block if so. Take the process's first."""
    if connection.vendor == "postgresql":
        return _advisory_locks.try_lock(name)
    return exclusive_lock(f"locks/{name}", wait=False)
