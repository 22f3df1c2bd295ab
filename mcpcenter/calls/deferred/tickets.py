"""Issues tickets for slow calls, finds the ticket that a repeated call joins, and follows tickets for callers."""

from contextlib import suppress
from functools import partial

from mcpcenter.actions.calls import repeated_calls, tickets
from mcpcenter.actions.calls.stale_decisions import StaleDecision
from mcpcenter.calls.call import Call
from mcpcenter.calls.client_channel import ClientChannel
from mcpcenter.calls.deferred.slow_calls import RunningTickets
from mcpcenter.calls.deferred.ticket_follower import TicketFollower, load_ticket
from mcpcenter.calls.deferred.ticket_rows import build_started_ticket
from mcpcenter.calls.pipeline.context import CallContext
from mcpcenter.calls.pipeline.dispatch import Dispatcher
from mcpcenter.calls.pipeline.result_pages import PagePosition
from mcpcenter.calls.pipeline.running_call import RunningCall
from mcpcenter.calls.runtime.core import Runtime
from mcpcenter.models import Ticket
from mcpcenter.policy.types import Json


class Tickets:
    """Issues, finds and follows tickets for the router."""

    def __init__(self, runtime: Runtime, dispatcher: Dispatcher) -> None:
        self._runtime = runtime
        self._running = RunningTickets(runtime)
        self._create_follower = partial(TicketFollower, runtime, dispatcher, self._running)

    async def issue_for_slow_call(self, running: RunningCall) -> Ticket:
        """Give a ticket to a call that is still running when its caller's wait ends."""
        ticket = build_started_ticket(running)
        ticket.lease = self._runtime.leases.current_id
        await self._runtime.database(tickets.create_running, ticket)
        running.context.ticket_id = ticket.id
        self._running.add(ticket, running)
        await self._runtime.policy.refresh()  # So that a repeat of the call finds the ticket.
        return ticket

    async def find_repeated(self, context: CallContext) -> Ticket | None:
        """Return the ticket of an identical call that is approved or has started, if this call joins it."""
        digest = context.recorded_arguments.digest
        if not self._runtime.policy.open_tickets.may_be_repeat(digest):
            return None
        token_id = context.call.caller.token_id
        return await self._runtime.database(
            partial(repeated_calls.find_joinable_ticket, digest, token_id, is_step=context.is_step)
        )

    async def find_run_id(self, ticket_id: str, member_id: int) -> str:
        """Return the id of the run of which a ticket is a step, or "". An id that is no ticket's may be a run's own."""
        ticket = await load_ticket(self._runtime, ticket_id, member_id)
        return ticket.run if ticket else ticket_id

    async def follow(
        self, call: Call, position: PagePosition, channel: ClientChannel, *, is_repeat: bool = False
    ) -> Json:
        """Wait for a ticket, run it once it is approved, and answer for it. A repeated call is told of the replay."""
        return await self._create_follower(call, position, channel, is_repeat=is_repeat).follow()

    async def run_approved(self, call: Call, ticket_id: str, channel: ClientChannel) -> None:
        """Run an approved ticket, and leave its result for the caller to collect."""
        follower = self._create_follower(call, PagePosition(ticket_id), channel, is_repeat=False)
        while True:
            ticket = await self._runtime.database(tickets.load, ticket_id, call.caller.member_id)
            if ticket is None or ticket.state != Ticket.State.READY:
                return
            with suppress(StaleDecision):
                await follower.advance(await self._runtime.policy.refresh(), ticket)
                return
