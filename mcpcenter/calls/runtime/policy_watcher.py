"""Keeps this process's copy of the policy up to date, by polling the versions in the log's head."""

import asyncio
from typing import NamedTuple

from audit import log
from mcpcenter.calls.runtime.database import DatabaseThreads
from mcpcenter.calls.runtime.open_tickets import OpenTickets, TicketStatus, read_ticket_statuses
from mcpcenter.queries.policy_snapshot import snapshot
from mcpcenter.queries.policy_snapshot.snapshot import CenterSnapshot

UNREAD = -1


class Versions(NamedTuple):
    """Holds the two counters in the log's head, which go up with every change."""

    policy: int
    tickets: int


class PolicyWatcher:
    """Holds the policy's snapshot. The same read of the head also keeps `open_tickets` up to date."""

    snapshot: CenterSnapshot

    def __init__(self) -> None:
        self.open_tickets = OpenTickets(self.refresh)
        self._database = DatabaseThreads(threads=1)
        self._versions = Versions(UNREAD, UNREAD)
        self._read_lock = asyncio.Lock()
        self._next_read: asyncio.Task[None] | None = None

    async def refresh(self) -> CenterSnapshot:
        """Catch up with all that was committed before this call. Callers at the same time share one read."""
        if self._next_read is None:
            self._next_read = asyncio.create_task(self._read())
        await asyncio.shield(self._next_read)
        return self.snapshot

    async def reread_secret_files(self) -> None:
        """Reload the policy if a file that holds a secret has changed, which does not raise the policy's version."""
        if not self.snapshot.file_secret_names:
            return
        if await self._database(snapshot.clear_cache_if_secret_files_changed, self.snapshot):
            async with self._read_lock:
                self._versions = self._versions._replace(policy=UNREAD)
            await self.refresh()

    async def close(self) -> None:
        """Close the watcher's database connection."""
        await self._database.close()

    async def _read(self) -> None:
        async with self._read_lock:
            self._next_read = None
            self._versions, new_snapshot, statuses = await self._database(_read_changes, self._versions)
            if new_snapshot:
                self.snapshot = new_snapshot
            if statuses is not None:
                self.open_tickets.update(statuses)


def _read_changes(known: Versions) -> tuple[Versions, CenterSnapshot | None, dict[str, TicketStatus] | None]:
    """Return the head's versions, with the policy and the open tickets if they have changed."""
    versions = Versions(*log.read_versions())
    new_snapshot = snapshot.get_snapshot() if versions.policy != known.policy else None
    statuses = read_ticket_statuses() if versions.tickets != known.tickets else None
    return versions, new_snapshot, statuses
