"""Following a ticket for its caller: waiting for approval, running it once, and handing out its result."""

import asyncio
import time
from contextlib import suppress
from dataclasses import replace

import msgspec
from django.db import Error

from mcpcenter.actions import tickets
from mcpcenter.actions.stale import Stale
from mcpcenter.calls import answers, record
from mcpcenter.calls.admission import refuse
from mcpcenter.calls.call import Call, Line
from mcpcenter.calls.flight import Flight
from mcpcenter.calls.guards import Guarded, with_page_notices
from mcpcenter.calls.runtime import Runtime
from mcpcenter.calls.slots import NoSlot
from mcpcenter.models import Ticket
from mcpcenter.policy.decide import decide
from mcpcenter.policy.decision import Code, Decision, Reason, Request, denial
from mcpcenter.policy.snapshot import Tool
from mcpcenter.policy.words import Json, Kind, Outcome, Verdict
from mcpcenter.queries.actor import CENTER
from mcpcenter.queries.snapshot import Snapshot, facts

State = Ticket.State
WITHIN_SKILL = ("skill", "run", "step", "run_digest", "trace_id")


def new_ticket(call: Call, tool: Tool, fields: Json) -> Ticket:
    return Ticket(
        member_id=call.caller.member_id,
        token_id=call.caller.token_id,
        tool_id=tool.id,
        definition_id=tool.definition.fingerprint,
        address=tool.server.address,
        digest=fields["arguments_digest"],
        record_text=msgspec.json.encode(fields).decode(),
    )


async def adopt(runtime: Runtime, flight: Flight) -> Ticket:
    """Give a ticket to a call that is still running when its caller's wait ends."""
    ticket = new_ticket(flight.call, flight.tool, flight.fields)
    ticket.lease = runtime.tenancy.lease.id
    await runtime.database(tickets.open_running, ticket)
    flight.fields["ticket"] = ticket.id
    _keep(runtime, ticket, flight, approved=False)
    await runtime.watcher.refresh()
    return ticket


async def first_page(runtime: Runtime, flight: Flight, guarded: Guarded) -> Json:
    ticket = new_ticket(flight.call, flight.tool, flight.fields)
    pages = with_page_notices(guarded, ticket.id)
    try:
        await runtime.database(tickets.open_paged, ticket, pages)
    except Error:  # With nowhere to keep the rest, a long result is better than a lost one.
        whole = guarded.answer["result"]["content"] + [part for page in guarded.pages[1:] for part in page]
        return {"result": guarded.answer["result"] | {"content": whole}}
    return pages[0]


async def follow(runtime: Runtime, call: Call, asked: str, line: Line) -> Json:
    named = answers.TICKET.fullmatch(asked)
    page = int(named["page"] or 1) if named else 1
    while True:
        # A caller who is about to wait, or has just waited, hears of any change from the watcher's own polling.
        only_waits = named and line.approval_seconds and runtime.watcher.unmoved(named["id"])
        snapshot = runtime.watcher.snapshot if only_waits else await runtime.watcher.refresh()
        ticket = await _own(runtime, named["id"], call.caller.member_id) if named else None
        try:
            answer = await _step(runtime, snapshot, call, ticket, page, line)
        except Stale:
            continue
        if answer is not None:
            return answer


async def run_behind(runtime: Runtime, ticket_id: str, member_id: int) -> str | None:
    """The skill's run of which the ticket is a step. An id that is no ticket's may be a run's own."""
    ticket = await _own(runtime, ticket_id, member_id)
    return ticket.record.get("run") if ticket else ticket_id


async def start(runtime: Runtime, call: Call, ticket_id: str, line: Line) -> None:
    """Run an approved ticket, and leave its result for the caller to collect."""
    while (ticket := await runtime.database(_load, ticket_id, call.caller.member_id)) and ticket.state == State.READY:
        with suppress(Stale):
            await _step(runtime, await runtime.watcher.refresh(), call, ticket, 1, line)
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


async def _step(
    runtime: Runtime, snapshot: Snapshot, call: Call, ticket: Ticket | None, page: int, line: Line
) -> Json | None:
    """The caller's answer, or None when the ticket has moved and must be looked at again."""
    if ticket is None or call.server not in (None, ticket.record["server"]):
        return await refuse(runtime, snapshot, call, None, denial(Code.NO_SUCH_TICKET))
    tool = snapshot.tools_by_id.get(ticket.tool_id or 0)
    # A grant may go by a template's URI, so that is asked about again even for a stored result.
    is_needed = ticket.state in Ticket.WAITING or ticket.record["type"] == Kind.TEMPLATE
    arguments = ticket.arguments if is_needed else None
    usage = runtime.meter.usage if ticket.state == State.READY else None
    decision = decide(snapshot, Request(call.caller, tool, arguments), facts(usage))
    if tool is None or decision.verdict is Verdict.DENY:
        return await refuse(runtime, snapshot, replace(call, name=ticket.record["name"]), tool, decision)
    if ticket.state in Ticket.WAITING and _is_outdated(snapshot, ticket, tool, decision):
        await runtime.database(lambda: tickets.refuse(ticket, Code.APPROVAL_OUTDATED, by=CENTER))
        return None
    if ticket.state == State.READY and arguments is not None:
        if line.gone.done():
            return answers.held(call, ticket)  # It never runs behind the back of a caller who has gone.
        # Nothing but what was approved is sent, whatever else this request carries.
        within = {key: ticket.record[key] for key in WITHIN_SKILL} if "run" in ticket.record else {}
        approved = Call(call.caller, tool.kind, tool.name, arguments, call.origin | within, tool.server.slug)
        return await _run(runtime, snapshot, approved, tool, decision, ticket, line)
    if ticket.state in (State.HELD, State.RUNNING):
        return await _wait(runtime, call, ticket, line)
    return await _collect(runtime, snapshot, call, ticket, page, line)


def _is_outdated(snapshot: Snapshot, ticket: Ticket, tool: Tool, decision: Decision) -> bool:
    bound = (ticket.definition_id, ticket.address) == (tool.definition.fingerprint, tool.server.address)
    needs_others = ticket.approval.requester_confirms and not snapshot.terms_of(tool).requester_confirms
    return not bound or needs_others or decision.approvals > ticket.approval.needed


async def _wait(runtime: Runtime, call: Call, ticket: Ticket, line: Line) -> Json | None:
    is_held = ticket.state == State.HELD
    left = (line.approval_deadline if is_held else line.deadline) - time.monotonic()
    if left <= 0 or line.gone.done():
        return answers.held(call, ticket) if is_held else answers.running(call, ticket)
    if ticket.id in runtime.flights:
        return await _attend(runtime, ticket, line)
    await runtime.watcher.ticket_moves(ticket, line.gone, left)
    return None


async def _attend(runtime: Runtime, ticket: Ticket, line: Line) -> Json | None:
    flight, keeping = runtime.flights[ticket.id]
    if question := await flight.attend(line):
        return question
    if flight.task.done():
        await asyncio.shield(keeping)
        if flight.task.result().outcome is Outcome.FAILED:
            return flight.task.result().guarded.answer
    return None


async def _run(
    runtime: Runtime, snapshot: Snapshot, call: Call, tool: Tool, decision: Decision, ticket: Ticket, line: Line
) -> Json | None:
    fields = record.call_fields(snapshot, call, tool, decision)
    fields |= {"ticket": ticket.id, "approvers": ticket.approval.approved_by}
    runtime.recorder.check_space()
    flight = Flight(runtime, snapshot, call, tool, fields, line)
    try:
        if not await flight.take_off(
            line, lambda start, counts: runtime.database(tickets.claim, ticket, start, snapshot.version, counts)
        ):
            return None
    except NoSlot as full:
        return await refuse(runtime, snapshot, call, tool, denial(full.code, server=tool.server.slug))
    _keep(runtime, ticket, flight, approved=True)
    return await _attend(runtime, ticket, line)


def _keep(runtime: Runtime, ticket: Ticket, flight: Flight, *, approved: bool) -> None:
    keeping = runtime.start(_keep_result(runtime, ticket, flight, approved=approved))
    runtime.flights[ticket.id] = flight, keeping
    keeping.add_done_callback(lambda _: runtime.flights.pop(ticket.id, None))


async def _keep_result(runtime: Runtime, ticket: Ticket, flight: Flight, *, approved: bool) -> None:
    ending = await flight.task
    await runtime.recorder.catch_up()  # So that the log has the call's end before its result is collected.
    is_known = ending.outcome in (Outcome.OK, Outcome.ERROR, Outcome.FAILED)
    pages = with_page_notices(ending.guarded, ticket.id) if ending.guarded.pages else [ending.guarded.answer]
    while True:
        try:
            if approved and ending.outcome is Outcome.FAILED:
                return await runtime.database(tickets.put_back, ticket)
            return await runtime.database(tickets.finish, ticket, State.DONE if is_known else State.UNKNOWN, pages)
        except Error:
            await asyncio.sleep(1)


async def _collect(runtime: Runtime, snapshot: Snapshot, call: Call, ticket: Ticket, page: int, line: Line) -> Json:
    if not line.gone.done():
        about = {key: ticket.record[key] for key in ("name", "server", "tool")} | {"ticket": ticket.id, "page": page}
        event = record.caller_fields(snapshot, call.caller) | call.origin | about
        await runtime.database(tickets.collect, ticket, event, snapshot.version)
    if ticket.refusal:
        return answers.refused(
            call, Reason(Code(ticket.refusal["code"]), ticket.refusal["details"]), ticket.record["name"]
        )
    if answer := await runtime.database(ticket.result, page):
        return answers.for_kind(call, ticket, answer)
    if ticket.sealed_result:
        return answers.refused(call, Reason(Code.NO_SUCH_TICKET))
    if ticket.state == State.UNKNOWN:
        return answers.unknown(call, ticket)
    return answers.refused(call, Reason(Code.RESULT_EXPIRED), ticket.record["name"])
