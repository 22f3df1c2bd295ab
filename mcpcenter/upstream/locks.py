"""Locks between processes, which the system releases when their holder dies."""

import asyncio
import fcntl
import os
from pathlib import Path
from typing import Self

POLL_SECONDS = 0.002
MAX_POLL_SECONDS = 0.1


class FileLock:
    """A lock on a file, which can be shared. Leaving its `with` block releases it."""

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
        """Take the lock if that needs no wait. Once the lock is closed, nothing waits for it."""
        if self._descriptor is not None:
            try:
                fcntl.flock(self._descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
        return True

    async def acquire(self, *, shared: bool = False) -> None:
        """Wait for the lock. It polls, because a thread that blocks on a lock cannot be cancelled."""
        pause = POLL_SECONDS
        while not self.try_acquire(shared=shared):
            await asyncio.sleep(pause)
            pause = min(pause * 1.1, MAX_POLL_SECONDS)

    def release(self) -> None:
        if self._descriptor is not None:
            fcntl.flock(self._descriptor, fcntl.LOCK_UN)
