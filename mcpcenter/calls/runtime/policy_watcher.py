"""Keeps this process's view of the policy and of open tickets up with the log's head."""

import asyncio
from collections import defaultdict
from operator import attrgetter
from typing import NamedTuple

from cachetools import LRUCache

from audit import log
from mcpcenter.calls.runtime.database import DatabaseThreads
from mcpcenter.models import Ticket
from mcpcenter.queries import snapshot
from mcpcenter.queries.snapshot import Snapshot

KEPT_TICKET_BYTES = 64 << 20


class Standing(NamedTuple):
    state: str
    digest: str
    unattended: bool
    verdicts: int


Board = dict[str, Standing]  # The joinable tickets.
_standing = attrgetter(*Standing._fields)


class PolicyWatcher:
    snapshot: Snapshot

    def __init__(self) -> None:
        self.begun: set[str] = set()  # The digests of joinable tickets that are past waiting for approval.
        self.has_unattended = False  # Whether an approved ticket is to be run without its caller.
        self._database = DatabaseThreads(threads=1)
        self._board: Board = {}
        self._held: LRUCache[str, Ticket] = LRUCache(KEPT_TICKET_BYTES, getsizeof=_size)
        self._versions = (-1, -1)
        self._waiters: dict[tuple[str, str], set[asyncio.Future[None]]] = defaultdict(set)
        self._reading = asyncio.Lock()
        self._next_read: asyncio.Task[None] | None = None

    async def refresh(self) -> Snapshot:
        """Catch up with all that was committed before this call. Callers at the same time share one read."""
        if self._next_read is None:
            self._next_read = asyncio.create_task(self._read())
        await asyncio.shield(self._next_read)
        return self.snapshot

    async def reread_secrets(self) -> None:
        """A secret's file changes with no change to the policy."""
        if not self.snapshot.from_files:
            return
        if await self._database(snapshot.forget_if_files_changed, self.snapshot):
            async with self._reading:
                self._versions = -1, self._versions[1]
            await self.refresh()

    def remember(self, ticket: Ticket) -> None:
        """Waiting callers come back every few seconds, and mostly to a ticket that has not moved."""
        if ticket.state == Ticket.State.HELD:
            self._held[ticket.id] = ticket

    def unmoved(self, ticket_id: str) -> Ticket | None:
        ticket = self._held.get(ticket_id)
        if ticket and not ticket.is_overdue and _standing(ticket) == self._board.get(ticket_id):
            return ticket
        self._held.pop(ticket_id, None)
        return None

    async def ticket_moves(self, ticket: Ticket, or_else: asyncio.Future[bool], timeout: float) -> None:
        key = (ticket.id, ticket.state)
        if not self._stands(key):
            await self.refresh()
            if not self._stands(key):
                return
        moved: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waiters[key].add(moved)
        try:
            await asyncio.wait((moved, or_else), timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._waiters[key].discard(moved)
            if not self._waiters[key]:
                del self._waiters[key]

    async def close(self) -> None:
        await self._database.close()

    def _stands(self, key: tuple[str, str]) -> bool:
        return key[0] in self._board and self._board[key[0]][0] == key[1]

    async def _read(self) -> None:
        async with self._reading:
            self._next_read = None
            self._versions, policy, board = await self._database(_read_changes, self._versions)
            if policy:
                self.snapshot = policy
            if board is not None:
                self._board = board
                unbegun = (Ticket.State.HELD, Ticket.State.REFUSED)
                self.begun = {each.digest for each in board.values() if each.state not in unbegun}
                self.has_unattended = any(one.unattended and one.state == Ticket.State.READY for one in board.values())
                for key, waiters in self._waiters.items():
                    for moved in () if self._stands(key) else waiters:
                        if not moved.done():
                            moved.set_result(None)


def _read_changes(known: tuple[int, int]) -> tuple[tuple[int, int], Snapshot | None, Board | None]:
    versions = log.read_versions()
    policy = snapshot.current() if versions[0] != known[0] else None
    if versions[1] == known[1]:
        return versions, policy, None
    joinable = Ticket.objects.filter(joinable=True).values_list("id", *Standing._fields)
    return versions, policy, {row[0]: Standing(*row[1:]) for row in joinable}


def _size(ticket: Ticket) -> int:
    return 8000 + 3 * len(ticket.record_text) + len(ticket.sealed_arguments or b"")
