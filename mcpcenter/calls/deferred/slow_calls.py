"""Keeps the calls that run in this process under a ticket, and stores each one's result when it ends."""

import asyncio
from typing import NamedTuple

from mcpcenter.actions.calls import tickets
from mcpcenter.calls.pipeline import result_pages
from mcpcenter.calls.pipeline.running_call import RunningCall
from mcpcenter.calls.runtime.core import Runtime
from mcpcenter.models import Ticket
from mcpcenter.policy.types import Outcome


class RunningTicket(NamedTuple):
    """Holds a running call, and the task that stores its result."""

    running: RunningCall
    storing_result: asyncio.Task[None]


class RunningTickets:
    """Finds this process's running calls by their ticket's id, until their results are stored."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._by_id: dict[str, RunningTicket] = {}

    def __contains__(self, ticket_id: str) -> bool:
        return ticket_id in self._by_id

    def __getitem__(self, ticket_id: str) -> RunningTicket:
        return self._by_id[ticket_id]

    def add(self, ticket: Ticket, running: RunningCall) -> None:
        """Store the call's result in its ticket once it ends, whether or not its caller is there."""
        storing_result = self._runtime.tasks.start(self._store_result(ticket, running))
        self._by_id[ticket.id] = RunningTicket(running, storing_result)
        storing_result.add_done_callback(lambda _: self._by_id.pop(ticket.id, None))

    async def _store_result(self, ticket: Ticket, running: RunningCall) -> None:
        result = await running.task
        await self._runtime.audit.flush()  # So that the log has the call's end before its result is collected.
        database = self._runtime.database
        if running.context.is_approved and result.outcome is Outcome.FAILED:  # It never ran, and keeps its approval.
            await database.run_with_retries(tickets.release, ticket)
        else:
            stored_pages = result_pages.to_stored(result.pages)
            await database.run_with_retries(tickets.finish, ticket, result.outcome, stored_pages)
