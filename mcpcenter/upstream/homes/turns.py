"""Making the processes that have the same files take turns with their calls."""

import asyncio
from collections.abc import Callable

from mcpcenter.upstream.locks import FileLock

# Long enough for a call that reads a file and writes it back. A slow call must not hold up the member's other hosts.
MAX_TURN_SECONDS = 2


class TurnLock:
    """One process's claim to the turn. Its own calls run side by side, as they would without the center."""

    def __init__(self, turn: FileLock, queue: FileLock) -> None:
        self._turn = turn
        self._queue = queue  # Held by the process that is next, so that a busy one cannot keep the turn for ever.
        self._entering = asyncio.Lock()
        self._calls: set[object] = set()

    async def take(self) -> Callable[[], None]:
        """Wait until no other process has the turn. Return the function that ends this call's share in it."""
        call = object()
        async with self._entering:
            await self._queue.acquire()
            try:
                if not self._calls:
                    await self._turn.acquire()
                self._calls.add(call)
            finally:
                self._queue.release()

        def end() -> None:
            timer.cancel()
            if call in self._calls:
                self._calls.remove(call)
                if not self._calls:
                    self._turn.release()

        timer = asyncio.get_running_loop().call_later(MAX_TURN_SECONDS, end)
        return end
