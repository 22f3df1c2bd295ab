"""Locks files between processes. The system releases such a lock when its holder dies.

It needs no Django, so that code outside the log can use it too.
"""

import asyncio
import fcntl
import os
from pathlib import Path
from typing import Self

FIRST_POLL_SECONDS = 0.002
MAX_POLL_SECONDS = 0.1


class FileLock:
    """Locks a file, exclusively or shared.

    Entering its `with` block does not acquire it. Leaving the block releases it and closes the file.
    """

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._descriptor: int | None = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._descriptor is not None:
            self.release()  # A child between fork and exec would otherwise keep it.
            os.close(self._descriptor)
            self._descriptor = None

    def try_acquire(self, *, shared: bool = False) -> bool:
        """Take the lock if that needs no wait, and return whether it did.

        A closed lock returns True, so that nothing goes on waiting for it.
        """
        if self._descriptor is not None:
            mode = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
            try:
                fcntl.flock(self._descriptor, mode | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
        return True

    async def acquire(self, *, shared: bool = False) -> None:
        """Wait for the lock. This polls, because a thread that blocks on a lock cannot be cancelled."""
        pause = FIRST_POLL_SECONDS
        while not self.try_acquire(shared=shared):
            await asyncio.sleep(pause)
            pause = min(pause * 1.1, MAX_POLL_SECONDS)

    def acquire_blocking(self) -> None:
        """Block this thread until it holds the lock exclusively."""
        if self._descriptor is not None:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX)

    def release(self) -> None:
        if self._descriptor is not None:
            fcntl.flock(self._descriptor, fcntl.LOCK_UN)
