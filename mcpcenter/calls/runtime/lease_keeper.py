"""Keeps this process's lease, which tells other processes that its open calls are still looked after."""

import asyncio
import secrets
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

from mcpcenter.actions.calls import leases
from mcpcenter.calls.runtime.database import DatabaseThreads
from mcpcenter.models import Lease

IDLE_CHECK_SECONDS = 0.1


class LeaseKeeper:
    """Renews the lease, and replaces it after a database error so that the old one is closed as after a crash."""

    def __init__(self, database: DatabaseThreads, finish_started_work: Callable[[], Awaitable[None]]) -> None:
        self._database = database
        self._finish_started_work = finish_started_work
        self._current = _create_lease()
        self._previous: Lease | None = None
        self._is_suspect = False
        self._users: Counter[str] = Counter()  # The requests under way, by the lease that they began under.
        self._write_lock = asyncio.Lock()  # A renewal would bring a released lease back.

    @property
    def current_id(self) -> str:
        """The id of the lease under which work starts now."""
        return self._current.id

    def mark_suspect(self) -> None:
        """Note that a write has failed. It may still have been committed, and left a call, ticket or run open."""
        self._is_suspect = True

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Keep the current lease from being released while this block runs."""
        lease_id = self._current.id
        self._users[lease_id] += 1
        try:
            yield
        finally:
            self._users[lease_id] -= 1

    async def renew(self) -> None:
        """Extend this process's leases."""
        await self._apply_to_leases(leases.renew)

    async def renew_and_release_expired(self) -> None:
        """Extend this process's leases, and close what dead processes have left open."""
        await self.renew()
        await self._database(leases.release_expired)

    async def release(self) -> None:
        """Give up this process's leases, and close whatever is still open under them."""
        await self._apply_to_leases(leases.release)

    async def replace_if_suspect(self) -> None:
        """Take a new lease after a failed write, and release the old one once the work under it has ended."""
        if self._is_suspect and self._previous is None:
            self._is_suspect = False
            new_lease = _create_lease()
            await self._database(leases.renew, new_lease)
            self._previous = self._current
            self._current = new_lease
        previous = self._previous
        if previous is None:
            return
        while self._users[previous.id]:  # noqa: ASYNC110  An event would cost every call, for what is rare.
            await asyncio.sleep(IDLE_CHECK_SECONDS)
        await self._finish_started_work()
        async with self._write_lock:
            await self._database(leases.release, previous)
            self._previous = None
        del self._users[previous.id]

    async def _apply_to_leases(self, action: Callable[[Lease], None]) -> None:
        async with self._write_lock:
            for lease in filter(None, [self._current, self._previous]):
                await self._database(action, lease)


def _create_lease() -> Lease:
    return Lease(id=secrets.token_hex(6))
