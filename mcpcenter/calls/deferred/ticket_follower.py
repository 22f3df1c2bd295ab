"""Following a ticket for its caller: waiting for approval, running it once, and handing out its result."""

import asyncio
import time
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

import msgspec
from django.db import Error

from mcpcenter.actions import tickets
from mcpcenter.actions.stale import Stale
from mcpcenter.calls.call import Call, ClientChannel
from mcpcenter.calls.pipeline import events, notices, respond, result_pages, withheld_results
from mcpcenter.calls.pipeline.concurrency_limits import NoSlot
from mcpcenter.calls.pipeline.refuse import refuse
from mcpcenter.calls.pipeline.result_pages import PagePosition
from mcpcenter.calls.pipeline.running_call import Flight
from mcpcenter.calls.runtime.core import Runtime
from mcpcenter.models import Ticket
from mcpcenter.policy.decide import decide
from mcpcenter.policy.decision import Code, Decision, Reason, Request, denial
from mcpcenter.policy.snapshot import Tool
from mcpcenter.policy.words import Json, Kind, Outcome, Progress, Verdict
from mcpcenter.queries.actor import CENTER
from mcpcenter.queries.snapshot import Snapshot, facts

State = Ticket.State
WITHIN_SKILL = ("skill", "run", "step", "run_digest", "trace_id")


def new_ticket(call: Call, tool: Tool, fields: Json) -> Ticket:
    without_arguments = {key: value for key, value in fields.items() if key not in ("arguments", "arguments_cut")}
    return Ticket(
        member_id=call.caller.member_id,
        token_id=call.caller.token_id,
        tool_id=tool.id,
        definition_id=tool.definition.fingerprint,
        address=tool.server.address,
        digest=fields["arguments_digest"],
        run=fields.get("run", ""),
        record_text=msgspec.json.encode(without_arguments).decode(),
    )


def _ticket_for(flight: Flight) -> Ticket:
    ticket = new_ticket(flight.call, flight.tool, flight.fields)
    ticket.started = flight.started
    ticket.started_at = datetime.fromtimestamp(flight.started_at, UTC)
    return ticket


async def adopt(runtime: Runtime, flight: Flight) -> Ticket:
    """Give a ticket to a call that is still running when its caller's wait ends."""
    ticket = _ticket_for(flight)
    ticket.lease = runtime.tenancy.lease.id
    await runtime.database(tickets.open_running, ticket)
    flight.fields["ticket"] = ticket.id
    _keep(runtime, ticket, flight, approved=False)
    await runtime.watcher.refresh()
    return ticket


async def first_page(runtime: Runtime, flight: Flight) -> Json:
    """Return the answer of a finished call that has no ticket, and keep its further pages if it has any."""
    ending = flight.task.result()
    if len(ending.pages) == 1:
        return result_pages.present(ending.pages[0], "")
    ticket = _ticket_for(flight)
    try:
        await runtime.database(tickets.open_paged, ticket, ending.outcome, result_pages.to_stored(ending.pages))
    except Error:  # With nowhere to keep the rest, a long result is better than a lost one.
        return result_pages.present(result_pages.join(ending.pages), "")
    return result_pages.present(ending.pages[0], ticket.id)


async def follow(
    runtime: Runtime, call: Call, position: PagePosition, line: ClientChannel, *, is_repeat: bool = False
) -> Json:
    """Wait for a ticket, run it once it is approved, and answer for it. A repeated call is told of the replay."""
    return await _Follower(runtime, call, position, line, is_repeat).follow()


async def run_behind(runtime: Runtime, ticket_id: str, member_id: int) -> str:
    """Return the id of the skill's run of which the ticket is a step. An id that is no ticket's may be a run's own."""
    ticket = await _own(runtime, ticket_id, member_id)
    return ticket.run if ticket else ticket_id


async def start(runtime: Runtime, call: Call, ticket_id: str, line: ClientChannel) -> None:
    """Run an approved ticket, and leave its result for the caller to collect."""
    follower = _Follower(runtime, call, PagePosition(ticket_id), line, is_repeat=False)
    while (ticket := await runtime.database(_load, ticket_id, call.caller.member_id)) and ticket.state == State.READY:
        with suppress(Stale):
            await follower.step(await runtime.watcher.refresh(), ticket)
            return


async def _own(runtime: Runtime, ticket_id: str, member_id: int) -> Ticket | None:
    if (ticket := runtime.watcher.unmoved(ticket_id)) and ticket.member_id == member_id:
        return ticket
    if ticket := await runtime.database(_load, ticket_id, member_id):
        runtime.watcher.remember(ticket)
    return ticket


def _load(ticket_id: str, member_id: int) -> Ticket | None:
    own = Ticket.objects.filter(pk=ticket_id, member=member_id)
    ticket = own.select_related("approval").prefetch_related("approval__reviews").first()
    if ticket and ticket.is_overdue:
        tickets.expire(own)
        return _load(ticket_id, member_id)
    return ticket


class _Follower:
    """Follows one ticket for one request."""

    def __init__(
        self, runtime: Runtime, call: Call, position: PagePosition, line: ClientChannel, is_repeat: bool
    ) -> None:
        self._runtime = runtime
        self._call = call
        self._position = position
        self._line = line
        self._is_replay = is_repeat  # Until this request starts the call itself.
        self._started: Ticket | None = None  # The ticket, once its call is known to have been started.

    async def follow(self) -> Json:
        runtime, ticket_id = self._runtime, self._position.ticket_id
        while True:
            try:
                # A caller who is about to wait, or has just waited, hears of any change from the watcher's polling.
                only_waits = self._line.approval_seconds and runtime.watcher.unmoved(ticket_id)
                snapshot = runtime.watcher.snapshot if only_waits else await runtime.watcher.refresh()
                answer = await self.step(snapshot, await _own(runtime, ticket_id, self._call.caller.member_id))
            except Stale:
                continue
            except Error:
                if self._started is None:
                    raise
                progress = self._started.progress or Progress.RUNNING
                return self._withheld(self._started, None, progress, Reason(Code.LOG_UNAVAILABLE), may_return=True)
            if answer is not None:
                return answer

    async def step(self, snapshot: Snapshot, ticket: Ticket | None) -> Json | None:
        """Return the caller's answer, or None when the ticket has moved and must be looked at again."""
        runtime, call = self._runtime, self._call
        if ticket is None or call.server not in (None, ticket.record["server"]):
            return await refuse(runtime, snapshot, call, None, denial(Code.NO_SUCH_TICKET))
        self._started = ticket if ticket.progress else None
        tool = snapshot.tools_by_id.get(ticket.tool_id or 0)
        # A grant may go by a template's URI, so that is asked about again even for a stored result.
        is_needed = ticket.state in Ticket.WAITING or ticket.record["type"] == Kind.TEMPLATE
        arguments = ticket.arguments if is_needed else None
        usage = runtime.meter.usage if ticket.state == State.READY else None
        decision = decide(snapshot, Request(call.caller, tool, arguments), facts(usage))
        if tool is None or decision.verdict is Verdict.DENY:
            if ticket.progress is None:
                return await refuse(runtime, snapshot, replace(call, name=ticket.record["name"]), tool, decision)
            await withheld_results.note(runtime, snapshot, call, ticket.record, ticket.id, decision.reason)
            return self._withheld(ticket, tool, ticket.progress, decision.reason, may_return=tool is not None)
        if ticket.state in Ticket.WAITING and _is_outdated(snapshot, ticket, tool, decision):
            await runtime.database(lambda: tickets.refuse(ticket, Code.APPROVAL_OUTDATED, by=CENTER))
            return None
        if ticket.state == State.READY and arguments is not None:
            if self._line.gone.done():
                return respond.awaiting_approval(
                    call, ticket
                )  # It never runs behind the back of a caller who has gone.
            # Nothing but what was approved is sent, whatever else this request carries.
            within = {key: ticket.record[key] for key in WITHIN_SKILL} if ticket.run else {}
            approved = Call(call.caller, tool.kind, tool.name, arguments, call.origin | within, tool.server.slug)
            return await self._run(snapshot, approved, tool, decision, ticket)
        if ticket.state in (State.HELD, State.RUNNING):
            return await self._wait(ticket)
        return await self._collect(snapshot, ticket, tool)

    def _notes(self, ticket: Ticket) -> Json:
        is_replay = self._is_replay and ticket.progress is not None and not ticket.run
        return notices.build_replay_note(ticket.started_at or ticket.created_at) if is_replay else {}

    def _withheld(
        self, ticket: Ticket, tool: Tool | None, progress: Progress, reason: Reason, *, may_return: bool
    ) -> Json:
        later = str(self._position) if may_return else ""
        answer = withheld_results.answer(self._call, tool, ticket.record["name"], progress, reason, later)
        return notices.add(self._notes(ticket), withheld_results.of_page(answer, self._position))

    async def _wait(self, ticket: Ticket) -> Json | None:
        line, is_held = self._line, ticket.state == State.HELD
        left = (line.approval_deadline if is_held else line.deadline) - time.monotonic()
        if left <= 0 or line.gone.done():
            waiting = (
                respond.awaiting_approval(self._call, ticket) if is_held else respond.still_running(self._call, ticket)
            )
            return notices.add(self._notes(ticket), waiting)
        if ticket.id in self._runtime.flights:
            return await self._attend(ticket)
        await self._runtime.watcher.ticket_moves(ticket, line.gone, left)
        return None

    async def _attend(self, ticket: Ticket) -> Json | None:
        flight, keeping = self._runtime.flights[ticket.id]
        if question := await flight.attend(self._line):
            return question
        if flight.task.done():
            await asyncio.shield(keeping)
            if flight.task.result().outcome is Outcome.FAILED:
                return result_pages.present(flight.task.result().pages[0], ticket.id)
        return None

    async def _run(self, snapshot: Snapshot, call: Call, tool: Tool, decision: Decision, ticket: Ticket) -> Json | None:
        runtime = self._runtime
        fields = events.call_fields(snapshot, call, tool, decision)
        fields |= {"ticket": ticket.id, "approvers": ticket.approval.approved_by}
        runtime.recorder.check_space()
        flight = Flight(runtime, snapshot, call, tool, fields, self._line)
        if not ticket.run:  # The host that asked will collect it, also when it is run from the console.
            flight.page_limit = result_pages.get_page_limit(tool.kind, tool, ticket.record.get("host"))
        try:
            if not await flight.take_off(
                self._line,
                lambda start, counts: runtime.database(tickets.claim, ticket, start, snapshot.version, counts),
            ):
                return None
        except NoSlot as full:
            return await refuse(runtime, snapshot, call, tool, denial(full.code, server=tool.server.slug))
        self._is_replay = False
        self._started = ticket
        _keep(runtime, ticket, flight, approved=True)
        return await self._attend(ticket)

    async def _collect(self, snapshot: Snapshot, ticket: Ticket, tool: Tool) -> Json:
        runtime, call, position = self._runtime, self._call, self._position
        stored = await runtime.database(ticket.result, position.page)
        if self._line.is_listening:
            about = {key: ticket.record[key] for key in ("name", "server", "tool")}
            about |= {"ticket": ticket.id, "page": position.page} | ({"replayed": True} if self._notes(ticket) else {})
            event = events.caller_fields(snapshot, call.caller) | call.origin | about
            await runtime.database(tickets.collect, ticket, event, snapshot.version)
        if ticket.refusal:
            reason = Reason(Code(ticket.refusal["code"]), ticket.refusal["details"])
            return respond.refused(call, reason, ticket.record["name"])
        if stored:
            if call.kind is Kind.TOOL and tool.kind is not Kind.TOOL:
                stored = result_pages.as_tool_result(stored)
            limit = None if ticket.run else result_pages.get_page_limit(call.kind, tool, call.origin.get("host"))
            answer = result_pages.present_stored(stored, position, limit, self._notes(ticket))
            if self._line.is_listening:
                runtime.meter.charge(snapshot, call.caller, tool, answer)
            return answer
        if ticket.sealed_result or ticket.progress is None:
            return respond.refused(call, Reason(Code.NO_SUCH_TICKET))
        if ticket.progress is Progress.UNKNOWN:
            return notices.add(self._notes(ticket), respond.outcome_unknown(call, ticket))
        return self._withheld(ticket, tool, ticket.progress, Reason(Code.RESULT_EXPIRED), may_return=False)


def _is_outdated(snapshot: Snapshot, ticket: Ticket, tool: Tool, decision: Decision) -> bool:
    bound = (ticket.definition_id, ticket.address) == (tool.definition.fingerprint, tool.server.address)
    needs_others = ticket.approval.requester_confirms and not snapshot.terms_of(tool).requester_confirms
    return not bound or needs_others or decision.approvals > ticket.approval.needed


def _keep(runtime: Runtime, ticket: Ticket, flight: Flight, *, approved: bool) -> None:
    keeping = runtime.start(_keep_result(runtime, ticket, flight, approved=approved))
    runtime.flights[ticket.id] = flight, keeping
    keeping.add_done_callback(lambda _: runtime.flights.pop(ticket.id, None))


async def _keep_result(runtime: Runtime, ticket: Ticket, flight: Flight, *, approved: bool) -> None:
    ending = await flight.task
    await runtime.recorder.catch_up()  # So that the log has the call's end before its result is collected.
    while True:
        try:
            if approved and ending.outcome is Outcome.FAILED:
                return await runtime.database(tickets.put_back, ticket)
            return await runtime.database(tickets.finish, ticket, ending.outcome, result_pages.to_stored(ending.pages))
        except Error:
            await asyncio.sleep(1)
