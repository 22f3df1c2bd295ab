"""Follows one ticket: waits for its approval, runs it exactly once, and hands out its result page by page."""

import asyncio
from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from audit.log import Entry
from mcpcenter.actions.calls import tickets
from mcpcenter.calls.call import Call, SkillStepRef
from mcpcenter.calls.client_channel import ClientChannel
from mcpcenter.calls.deferred.follower_base import Follower
from mcpcenter.calls.deferred.slow_calls import RunningTickets
from mcpcenter.calls.pipeline import notices, respond, result_pages, withheld_results
from mcpcenter.calls.pipeline.concurrency_limits import TooManyCalls
from mcpcenter.calls.pipeline.context import CallContext
from mcpcenter.calls.pipeline.decide import Target
from mcpcenter.calls.pipeline.dispatch import Dispatcher
from mcpcenter.calls.pipeline.record_refusals import record_withheld, refuse_decided, refuse_follow_up
from mcpcenter.calls.pipeline.result_pages import PagePosition
from mcpcenter.calls.runtime.core import Runtime
from mcpcenter.models import Ticket
from mcpcenter.policy.decide import decide
from mcpcenter.policy.decision import Decision, DecisionRequest, Reason, ReasonCode
from mcpcenter.policy.limits import Quota
from mcpcenter.policy.snapshot import Tool
from mcpcenter.policy.types import Json, Outcome, ReportedOutcome, ToolKind
from mcpcenter.queries.auth.actor import CENTER_ACTOR
from mcpcenter.queries.policy_snapshot.snapshot import CenterSnapshot, build_facts


async def load_ticket(runtime: Runtime, ticket_id: str, member_id: int) -> Ticket | None:
    """Return a member's ticket, from memory if it still waits for approval."""
    open_tickets = runtime.policy.open_tickets
    cached = open_tickets.get_cached(ticket_id)
    if cached and cached.member_id == member_id:
        return cached
    ticket = await runtime.database(tickets.load, ticket_id, member_id)
    if ticket:
        open_tickets.cache_if_held(ticket)
    return ticket


class TicketFollower(Follower[Ticket]):
    """Follows a ticket for one request. `is_repeat` says that the request repeats the call, and brings no ticket."""

    def __init__(
        self,
        runtime: Runtime,
        dispatcher: Dispatcher,
        running_tickets: RunningTickets,
        call: Call,
        position: PagePosition,
        channel: ClientChannel,
        *,
        is_repeat: bool,
    ) -> None:
        super().__init__(runtime, call, position, channel)
        self._dispatcher = dispatcher
        self._running_tickets = running_tickets
        self._is_replay = is_repeat  # Until this request starts the call itself.
        self._started: Ticket | None = None  # The ticket, once its call is known to have been started.

    async def _load(self) -> tuple[CenterSnapshot, Ticket | None]:
        policy = self._runtime.policy
        ticket_id = self._position.ticket_id
        # A caller who is about to wait, or has just waited, hears of any change from the watcher's polling.
        only_waits = self._channel.approval_seconds and policy.open_tickets.get_cached(ticket_id)
        snapshot = policy.snapshot if only_waits else await policy.refresh()
        return snapshot, await load_ticket(self._runtime, ticket_id, self._call.caller.member_id)

    def _note_loaded(self, ticket: Ticket) -> None:
        self._started = ticket if ticket.progress else None

    def _decide(self, snapshot: CenterSnapshot, ticket: Ticket) -> Target:
        tool = snapshot.tools_by_id.get(ticket.tool_id or 0)
        # A grant may go by a template's URI, so that is asked about again even for a stored result.
        needs_arguments = ticket.state in Ticket.WAITING or ticket.call.kind is ToolKind.TEMPLATE
        arguments = ticket.arguments if needs_arguments else None
        usage = self._runtime.usage.usage if ticket.state == Ticket.State.READY else None
        return Target(tool, decide(snapshot, DecisionRequest(self._call.caller, tool, arguments), build_facts(usage)))

    async def _deny(self, snapshot: CenterSnapshot, ticket: Ticket, tool: Tool | None, decision: Decision) -> Json:
        if ticket.progress is None:
            return await refuse_follow_up(self._runtime, snapshot, self._call, ticket.call.names, tool, decision)
        await record_withheld(self._runtime, snapshot, self._call, ticket.call.names, ticket.id, decision.reason)
        return self._withhold(ticket, tool, ticket.progress, decision.reason, may_retry=tool is not None)

    async def _end_if_outdated(self, snapshot: CenterSnapshot, ticket: Ticket, tool: Tool, decision: Decision) -> bool:
        if ticket.state not in Ticket.WAITING or _is_approval_valid(snapshot, ticket, tool, decision):
            return False
        await self._runtime.database(partial(tickets.refuse, ticket, ReasonCode.APPROVAL_OUTDATED, by=CENTER_ACTOR))
        return True

    async def _claim_and_run(
        self, snapshot: CenterSnapshot, ticket: Ticket, tool: Tool, decision: Decision
    ) -> Json | None:
        if self._channel.disconnected.done():  # It never runs for a caller who has gone.
            return respond.awaiting_approval(self._call, ticket)
        context = CallContext.build(snapshot, self._rebuild_approved_call(ticket, tool), tool, decision)
        context.ticket_id = ticket.id
        context.approvers = ticket.approval.approved_by
        context.collecting_host = ticket.call.host  # The host that asked collects it, also if the console runs it.
        self._runtime.audit.require_disk_space()
        try:
            running = await self._dispatcher.start(context, self._channel, partial(self._claim, ticket))
        except TooManyCalls as error:
            return await refuse_decided(self._runtime, context, error.denial)
        if running is None:
            return None
        self._is_replay = False
        self._started = ticket
        self._running_tickets.add(ticket, running)
        return await self._wait_in_this_process(ticket)

    async def _claim(
        self, ticket: Ticket, started: Entry, lease_id: str, policy_version: int, counts: Sequence[Quota]
    ) -> int | None:
        return await self._runtime.database(tickets.claim, ticket, started, lease_id, policy_version, counts)

    def _rebuild_approved_call(self, ticket: Ticket, tool: Tool) -> Call:
        """Return the call that was approved. Nothing else that this request carries is sent."""
        stored = ticket.call
        arguments = ticket.arguments
        assert arguments is not None
        call = Call(self._call.caller, tool.kind, tool.name, arguments, self._call.origin, tool.server.slug)
        if ticket.run:
            call.step = SkillStepRef(stored.skill, ticket.run, stored.step_id, stored.run_digest)
            call.origin = replace(call.origin, trace_id=stored.trace_id)
        return call

    def _explain_wait(self, ticket: Ticket) -> Json:
        if ticket.state == Ticket.State.HELD:
            return respond.awaiting_approval(self._call, ticket)
        return super()._explain_wait(ticket)

    async def _wait_for_change(self, ticket: Ticket, timeout: float) -> Json | None:
        if ticket.id in self._running_tickets:
            return await self._wait_in_this_process(ticket)
        await self._runtime.policy.open_tickets.wait_for_change(ticket, self._channel.disconnected, timeout)
        return None

    async def _wait_in_this_process(self, ticket: Ticket) -> Json | None:
        """Wait for a call that runs here, whose progress and questions can therefore be relayed."""
        running, storing_result = self._running_tickets[ticket.id]
        if question := await self._dispatcher.wait(running, self._channel):
            return question
        if running.task.done():
            await asyncio.shield(storing_result)
            result = running.task.result()
            if result.outcome is Outcome.FAILED:  # Going on would run an approved call again, and again.
                return result_pages.present(result.pages[0], ticket.id)
        return None

    async def _collect(self, snapshot: CenterSnapshot, ticket: Ticket, tool: Tool) -> Json:
        call = self._call
        stored_page = await self._runtime.database(ticket.read_page, self._position.page)
        notes = self._get_notes(ticket)
        await self._record_collection(snapshot, ticket, **({"replayed": True} if notes else {}))
        if ticket.refusal:
            return respond.refused(
                call, Reason(ReasonCode(ticket.refusal["code"]), ticket.refusal["details"]), ticket.call.name
            )
        if stored_page:
            return self._present(snapshot, ticket, tool, stored_page)
        if ticket.sealed_result or ticket.progress is None:
            return respond.refused(call, Reason(ReasonCode.NO_SUCH_TICKET))
        if ticket.progress is ReportedOutcome.UNKNOWN:
            return notices.add(notes, respond.outcome_unknown(call, ticket))
        return self._withhold(ticket, tool, ticket.progress, Reason(ReasonCode.RESULT_EXPIRED), may_retry=False)

    def _present(self, snapshot: CenterSnapshot, ticket: Ticket, tool: Tool, stored_page: Json) -> Json:
        """Fit a stored page to the host that asks now, and count it against the caller's budgets."""
        call = self._call
        if call.kind is ToolKind.TOOL and tool.kind is not ToolKind.TOOL:
            stored_page = result_pages.as_tool_result(stored_page)
        limit = None if ticket.run else result_pages.get_page_limit(call.kind, tool, call.origin.host)
        answer = result_pages.present_stored(stored_page, self._position, limit, self._get_notes(ticket))
        if self._channel.is_listening:
            self._runtime.usage.charge_result(snapshot, call.caller, tool, answer)
        return answer

    def _get_notes(self, ticket: Ticket) -> Json:
        if self._is_replay and ticket.progress is not None and not ticket.run:
            return notices.build_replay_note(ticket.started_at or ticket.created_at)
        return {}

    def _answer_without_database(self) -> Json | None:
        if self._started is None:
            return None
        progress = self._started.progress or ReportedOutcome.RUNNING
        return self._withhold(self._started, None, progress, Reason(ReasonCode.LOG_UNAVAILABLE), may_retry=True)

    def _withhold(
        self, ticket: Ticket, tool: Tool | None, progress: ReportedOutcome, reason: Reason, *, may_retry: bool
    ) -> Json:
        retry_with = str(self._position) if may_retry else ""
        answer = withheld_results.build_answer(self._call, tool, ticket.call.name, progress, reason, retry_with)
        return notices.add(self._get_notes(ticket), withheld_results.mark_if_later_page(answer, self._position))


def _is_approval_valid(snapshot: CenterSnapshot, ticket: Ticket, tool: Tool, decision: Decision) -> bool:
    """Return whether the tool, its address and the approvals that it needs are still those that the request is for."""
    approval = ticket.approval
    if ticket.definition_id != tool.definition.fingerprint or ticket.address != tool.server.address:
        return False
    if approval.requester_confirms and not snapshot.get_approval_terms(tool).requester_confirms:
        return False
    return decision.approvals <= approval.needed
