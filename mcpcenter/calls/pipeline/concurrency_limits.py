"""Limits on calls at once, so that no server or caller takes up the center."""

import asyncio
from collections import Counter

from mcpcenter.policy.decision import Code
from mcpcenter.upstream.pool import Pool

MAX_CALLS_PER_CALLER = 256
MAX_QUEUE_SECONDS = 10


class NoSlot(Exception):
    def __init__(self, code: Code) -> None:
        self.code = code


class Slot:
    """One caller's place on one server."""

    def __init__(self, taken: Counter[tuple[str, int]], pool: Pool, owner: int) -> None:
        self.pool = pool
        self._taken = taken
        self._key = pool.endpoint.slug, owner
        self._is_held = False

    async def take(self, patience: float) -> None:
        if self._taken[self._key] >= MAX_CALLS_PER_CALLER:
            raise NoSlot(Code.CALLER_BUSY)
        self._taken[self._key] += 1
        try:
            if self.pool.slots.locked():
                await asyncio.wait_for(self.pool.slots.acquire(), min(patience, MAX_QUEUE_SECONDS))
            else:
                await self.pool.slots.acquire()
        except BaseException as error:
            self._uncount()
            raise NoSlot(Code.SERVER_BUSY) if isinstance(error, TimeoutError) else error from None
        self._is_held = True

    def give_back(self) -> None:
        if self._is_held:
            self._is_held = False
            self.pool.slots.release()
            self._uncount()

    def _uncount(self) -> None:
        self._taken[self._key] -= 1
        if not self._taken[self._key]:
            del self._taken[self._key]
