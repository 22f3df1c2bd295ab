"""The path of every call: decide, record, dispatch, answer."""

import asyncio
import logging
from contextlib import suppress

from django.db import Error

from audit.log import Entry
from mcpcenter.actions import tickets as ticket_actions
from mcpcenter.calls import answers, record, tickets
from mcpcenter.calls.admission import refuse
from mcpcenter.calls.call import Call, Line
from mcpcenter.calls.flight import Flight
from mcpcenter.calls.recorder import LogUnavailable
from mcpcenter.calls.runtime import Runtime
from mcpcenter.policy.approvers import approvers_of
from mcpcenter.policy.decide import decide
from mcpcenter.policy.decision import Code, Decision, Reason, Request, denial
from mcpcenter.policy.names import CONTINUE
from mcpcenter.policy.snapshot import Tool
from mcpcenter.policy.words import Json, Kind, Verdict
from mcpcenter.queries.snapshot import Snapshot, facts

logger = logging.getLogger(__name__)


async def run(runtime: Runtime, call: Call, line: Line) -> Json:
    """The answer, with a `result` or an `error`. Raises `Refusal` when the caller's token no longer holds."""
    try:
        if call.kind is Kind.TOOL and call.name == CONTINUE:
            return await tickets.follow(runtime, call, str(call.arguments.get("ticket", "")).strip(), line)
        while True:
            try:
                return await _attempt(runtime, runtime.watcher.snapshot, call, line)
            except ticket_actions.Stale:
                await runtime.watcher.refresh()
    except LogUnavailable:
        pass
    except Error as error:
        logger.error("A call was refused, because the database failed: %s", error)
    return answers.refused(call, Reason(Code.LOG_UNAVAILABLE))


async def _attempt(runtime: Runtime, snapshot: Snapshot, call: Call, line: Line) -> Json:
    tool = snapshot.find(call.kind, call.name, call.server)
    decision = decide(snapshot, Request(call.caller, tool, call.arguments), facts())
    if tool is None or decision.verdict is Verdict.DENY:
        return await refuse(runtime, snapshot, call, tool, decision)
    runtime.recorder.check_space()
    fields = record.call_fields(snapshot, call, tool, decision)
    digest = fields["arguments_digest"]
    if digest in runtime.watcher.begun and (begun := await runtime.database(ticket_actions.find_joinable, digest)):
        return await tickets.follow(runtime, call, begun.id, line)
    if decision.verdict is Verdict.HOLD:
        return await _hold(runtime, snapshot, call, tool, decision, fields, line)
    started = await runtime.recorder.append(
        Entry("call.started", fields | {"lease": runtime.lease.id}), snapshot.version
    )
    return await _see_through(runtime, call, Flight(runtime, snapshot, call, tool, fields, started), line)


async def _hold(
    runtime: Runtime, snapshot: Snapshot, call: Call, tool: Tool, decision: Decision, fields: Json, line: Line
) -> Json:
    approvers = len(approvers_of(snapshot, tool, call.caller.member_id, facts()))
    if approvers < decision.approvals:
        too_few = denial(Code.TOO_FEW_APPROVERS, decision.source, needed=decision.approvals, approvers=approvers)
        return await refuse(runtime, snapshot, call, tool, too_few)
    asked = tickets.new_ticket(call, tool, fields)
    ticket = await runtime.database(ticket_actions.hold, asked, call.arguments, decision.approvals, snapshot.version)
    return await tickets.follow(runtime, call, ticket.id, line)


async def _see_through(runtime: Runtime, call: Call, flight: Flight, line: Line) -> Json:
    await flight.attend(line)
    if flight.task.done():
        return flight.task.result().answer
    if line.gone.done() and line.gone.result():
        flight.cancel()
    else:
        with suppress(Error):  # The call is under way, so with no ticket to give there is only waiting on.
            return answers.running(call, await tickets.adopt(runtime, call, flight))
    return (await asyncio.shield(flight.task)).answer
