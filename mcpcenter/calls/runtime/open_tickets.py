"""Tracks the state of the open tickets in memory, so that waiting callers need not poll the database."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from cachetools import LRUCache

from mcpcenter.models import Ticket

MAX_CACHE_BYTES = 64 << 20
TICKET_OVERHEAD_BYTES = 8000


class TicketStatus(NamedTuple):
    """Holds the fields of a ticket that change while a caller waits for it."""

    state: str
    digest: str
    unattended: bool
    verdicts: int


def read_ticket_statuses() -> dict[str, TicketStatus]:
    """Return the status of each ticket whose end has not been told to its caller, by id."""
    rows = Ticket.objects.filter(joinable=True).values_list("id", *TicketStatus._fields)
    return {row[0]: TicketStatus(*row[1:]) for row in rows}


class OpenTickets:
    """Answers questions about open tickets from their last known statuses, and wakes those who wait for one."""

    def __init__(self, refresh: Callable[[], Awaitable[object]]) -> None:
        self.has_unattended = False  # Whether an approved ticket is to be run without its caller.
        self._refresh = refresh
        self._statuses: dict[str, TicketStatus] = {}
        self._approved_or_started: set[str] = set()  # Their digests.
        self._held: LRUCache[str, Ticket] = LRUCache(MAX_CACHE_BYTES, getsizeof=_estimate_size)
        self._waiters: dict[tuple[str, str], set[asyncio.Future[None]]] = defaultdict(set)  # By id and state.

    def update(self, statuses: dict[str, TicketStatus]) -> None:
        """Take in the statuses that were just read, and wake the callers whose tickets have changed state."""
        self._statuses = statuses
        unapproved = (Ticket.State.HELD, Ticket.State.REFUSED)
        self._approved_or_started = {status.digest for status in statuses.values() if status.state not in unapproved}
        self.has_unattended = any(
            status.unattended and status.state == Ticket.State.READY for status in statuses.values()
        )
        for (ticket_id, state), waiters in self._waiters.items():
            if not self._is_in_state(ticket_id, state):
                for waiter in waiters:
                    if not waiter.done():
                        waiter.set_result(None)

    def may_be_repeat(self, digest: str) -> bool:
        """Return whether a call with this digest has an open ticket that is approved or has started."""
        return digest in self._approved_or_started

    def cache_if_held(self, ticket: Ticket) -> None:
        """Cache a ticket that waits for approval, since its caller comes back to it every few seconds."""
        if ticket.state == Ticket.State.HELD:
            self._held[ticket.id] = ticket

    def get_cached(self, ticket_id: str) -> Ticket | None:
        """Return a cached ticket if it has not changed since."""
        ticket = self._held.get(ticket_id)
        if ticket is None:
            return None
        cached_status = TicketStatus(ticket.state, ticket.digest, ticket.unattended, ticket.verdicts)
        if cached_status == self._statuses.get(ticket_id) and not ticket.is_overdue:
            return ticket
        del self._held[ticket_id]
        return None

    async def wait_for_change(self, ticket: Ticket, disconnected: asyncio.Future[bool], timeout: float) -> None:
        """Wait until the ticket leaves its state, its caller disconnects or the time is up."""
        key = (ticket.id, ticket.state)
        if not self._is_in_state(*key):
            await self._refresh()  # The ticket may be newer than the statuses.
            if not self._is_in_state(*key):
                return
        changed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waiters[key].add(changed)
        try:
            await asyncio.wait((changed, disconnected), timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._waiters[key].discard(changed)
            if not self._waiters[key]:
                del self._waiters[key]

    def _is_in_state(self, ticket_id: str, state: str) -> bool:
        status = self._statuses.get(ticket_id)
        return status is not None and status.state == state


def _estimate_size(ticket: Ticket) -> int:
    return TICKET_OVERHEAD_BYTES + 3 * len(ticket.record_text) + len(ticket.sealed_arguments or b"")
