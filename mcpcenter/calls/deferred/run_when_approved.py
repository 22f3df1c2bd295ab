"""Runs the approved calls that were asked to run without their caller."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

from mcpcenter.actions.calls.tickets import take_unattended
from mcpcenter.calls.call import Call, CallerRejected, Origin
from mcpcenter.calls.client_channel import ClientChannel
from mcpcenter.calls.deferred.tickets import Tickets
from mcpcenter.calls.language import activate_member_language
from mcpcenter.calls.pipeline.concurrency_limits import MAX_QUEUE_SECONDS
from mcpcenter.calls.pipeline.result_pages import PagePosition
from mcpcenter.calls.runtime.core import Runtime
from mcpcenter.models import Ticket
from mcpcenter.policy.decision import Caller
from mcpcenter.policy.types import Json, ToolKind
from mcpcenter.queries.auth.actor import Interface

SKILL_TIMEOUT_SECONDS = 3 * 24 * 3600  # Longer than all of a skill's steps can take.
FollowRun = Callable[[Call, PagePosition, ClientChannel], Awaitable[Json]]


class UnattendedRunner:
    """Acts for the token that asked, and leaves the result for it to collect."""

    def __init__(self, runtime: Runtime, tickets: Tickets, follow_run: FollowRun) -> None:
        self._runtime = runtime
        self._tickets = tickets
        self._follow_run = follow_run

    async def start_approved_calls(self) -> None:
        """Start each call that has been approved since this was last called."""
        if self._runtime.policy.open_tickets.has_unattended:
            for ticket in await self._runtime.database(take_unattended):
                self._runtime.tasks.start(self._run(ticket))

    async def _run(self, ticket: Ticket) -> None:
        """Try the call, and the rest of its skill. If it is refused now, it waits for its caller as any other does."""
        snapshot = self._runtime.policy.snapshot
        activate_member_language(snapshot, ticket.member_id)
        call = _build_call(ticket)
        channel = ClientChannel(SKILL_TIMEOUT_SECONDS if ticket.run else MAX_QUEUE_SECONDS, approval_seconds=0)
        channel.takes_answer = False
        with suppress(CallerRejected), self._runtime.leases.in_use():
            if not ticket.run:
                await self._tickets.run_approved(call, ticket.id, channel)
                return
            # The requester's choice holds for the skill's later steps too. A tool's own setting holds for that tool.
            tool = snapshot.tools_by_id.get(ticket.tool_id or 0)
            call.run_when_approved = not (tool and tool.run_when_approved)
            await self._follow_run(call, PagePosition(ticket.run), channel)


def _build_call(ticket: Ticket) -> Call:
    """Return the request with which the ticket's own caller would continue it, as coming from the center."""
    stored = ticket.call
    origin = Origin(Interface.CENTER, stored.source, stored.host, stored.host_version, stored.session, stored.trace_id)
    caller = Caller(ticket.member_id, ticket.token_id, stored.role, is_local=False)
    return Call(caller, ToolKind.TOOL, stored.name, {}, origin)
