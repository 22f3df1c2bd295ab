"""Makes the processes that share a home take turns with their calls, so that no write is lost."""

import asyncio
from collections.abc import Callable

from audit.file_lock import FileLock

# This is enough for a call that reads a file and writes it back. A slow call must not hold up the member's other hosts.
MAX_TURN_SECONDS = 2


class TurnLock:
    """Lets one of a home's processes run calls at a time. Its own calls run side by side, as without the center."""

    def __init__(self, turn: FileLock, queue: FileLock) -> None:
        self._turn = turn
        self._queue = queue  # The process that is next holds it, so that a busy one cannot keep the turn for ever.
        self._acquire_lock = asyncio.Lock()
        self._calls: set[object] = set()

    async def acquire(self) -> Callable[[], None]:
        """Wait until no other process has the turn. Return the function that releases this call's share in it.

        The share is released after MAX_TURN_SECONDS in any case.
        """
        call = object()
        async with self._acquire_lock:
            await self._queue.acquire()
            try:
                if not self._calls:
                    await self._turn.acquire()
                self._calls.add(call)
            finally:
                self._queue.release()

        def release() -> None:
            timer.cancel()
            if call in self._calls:
                self._calls.remove(call)
                if not self._calls:
                    self._turn.release()

        timer = asyncio.get_running_loop().call_later(MAX_TURN_SECONDS, release)
        return release
