"""Limits how many calls run at once, for each server and for each caller, so that none takes up the center."""

import asyncio
from collections import Counter

from mcpcenter.policy.decision import ReasonCode, build_denial
from mcpcenter.upstream.connection_owner import ConnectionOwner
from mcpcenter.upstream.connections.pool import ConnectionPool

MAX_CALLS_PER_CALLER = 256
MAX_QUEUE_SECONDS = 10


class TooManyCalls(Exception):
    """The server or the caller has as many calls under way as it may have."""

    def __init__(self, code: ReasonCode, server: str) -> None:
        self.denial = build_denial(code, server=server)


class ConcurrencyLimits:
    """Hands out the slots of servers' pools, and counts each caller's running and queued calls on each server."""

    def __init__(self) -> None:
        self._calls: Counter[tuple[str, ConnectionOwner]] = Counter()

    async def acquire(self, pool: ConnectionPool, owner: ConnectionOwner, timeout: float) -> None:
        """Wait for a free slot on the pool's server, or raise `TooManyCalls`."""
        server = pool.endpoint.slug
        if self._calls[server, owner] >= MAX_CALLS_PER_CALLER:
            raise TooManyCalls(ReasonCode.CALLER_BUSY, server)
        self._calls[server, owner] += 1
        try:
            if pool.slots.locked():
                await asyncio.wait_for(pool.slots.acquire(), min(timeout, MAX_QUEUE_SECONDS))
            else:  # Most calls find a free slot, and need no timer.
                await pool.slots.acquire()
        except BaseException as error:
            self._uncount(server, owner)
            if isinstance(error, TimeoutError):
                raise TooManyCalls(ReasonCode.SERVER_BUSY, server) from None
            raise

    def release(self, pool: ConnectionPool, owner: ConnectionOwner) -> None:
        """Give back a slot that was acquired."""
        pool.slots.release()
        self._uncount(pool.endpoint.slug, owner)

    def _uncount(self, server: str, owner: ConnectionOwner) -> None:
        self._calls[server, owner] -= 1
        if not self._calls[server, owner]:
            del self._calls[server, owner]
