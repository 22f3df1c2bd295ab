"""This process's lease. After a database error it takes another, so that the old one can be closed as after a crash."""

import asyncio
import secrets
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

from mcpcenter.actions import leases
from mcpcenter.calls.runtime.database import DatabaseThreads
from mcpcenter.models import Lease

POLL_SECONDS = 0.1


def _new_lease() -> Lease:
    return Lease(id=secrets.token_hex(6))


class Tenancy:
    def __init__(self) -> None:
        self.lease = _new_lease()
        self._former: Lease | None = None
        self._is_in_doubt = False
        self._users: Counter[str] = Counter()
        self._writing = asyncio.Lock()  # A renewal would bring a released lease back.

    def doubt(self) -> None:
        """A write that failed may have been committed, and left a call, ticket or run open that nobody attends."""
        self._is_in_doubt = True

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Around all that may begin work under the lease."""
        self._users[lease_id := self.lease.id] += 1
        try:
            yield
        finally:
            self._users[lease_id] -= 1

    async def renew(self, database: DatabaseThreads) -> None:
        await self._each(database, leases.renew)

    async def release(self, database: DatabaseThreads) -> None:
        await self._each(database, leases.release)

    async def _each(self, database: DatabaseThreads, action: Callable[[Lease], None]) -> None:
        async with self._writing:
            for lease in filter(None, [self.lease, self._former]):
                await database(action, lease)

    async def settle_doubt(self, database: DatabaseThreads, finish_begun_work: Callable[[], Awaitable[None]]) -> None:
        if self._is_in_doubt and not self._former:
            self._is_in_doubt = False
            await database(leases.renew, fresh := _new_lease())
            self._former, self.lease = self.lease, fresh
        if former := self._former:
            while self._users[former.id]:  # noqa: ASYNC110  An event would cost every call, for what is rare.
                await asyncio.sleep(POLL_SECONDS)
            await finish_begun_work()
            async with self._writing:
                await database(leases.release, former)
                self._former = None
            del self._users[former.id]
