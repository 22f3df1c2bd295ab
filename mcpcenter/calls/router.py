"""The path of every call: decide, record, dispatch, answer."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import replace
from functools import partial

from django.db import Error

from audit.log import Entry
from mcpcenter.actions import joining
from mcpcenter.actions import tickets as ticket_actions
from mcpcenter.actions.stale import Stale
from mcpcenter.calls.auth.host_tokens import confirm
from mcpcenter.calls.call import Call, ClientChannel
from mcpcenter.calls.deferred import ticket_follower
from mcpcenter.calls.pipeline import events, respond, withheld_results
from mcpcenter.calls.pipeline.concurrency_limits import NoSlot
from mcpcenter.calls.pipeline.decide import target_of
from mcpcenter.calls.pipeline.refuse import refuse
from mcpcenter.calls.pipeline.result_pages import PagePosition
from mcpcenter.calls.pipeline.running_call import Flight
from mcpcenter.calls.relay import local_servers
from mcpcenter.calls.runtime.batch_commit import LogUnavailable
from mcpcenter.calls.runtime.core import Runtime
from mcpcenter.calls.skills import steps
from mcpcenter.calls.tool_listing import find
from mcpcenter.models import Ticket
from mcpcenter.policy.approvers import approvers_of
from mcpcenter.policy.builtins import BUILT_IN, CONTINUE, FIND
from mcpcenter.policy.decision import Code, Decision, Reason, denial
from mcpcenter.policy.schema import Schema
from mcpcenter.policy.snapshot import Tool
from mcpcenter.policy.words import Json, Kind, Progress, Verdict
from mcpcenter.queries.snapshot import Snapshot, facts

BUILT_IN_SCHEMAS = {name: Schema(body["inputSchema"]) for name, body in BUILT_IN.items()}
logger = logging.getLogger(__name__)


async def run(runtime: Runtime, call: Call, line: ClientChannel) -> Json:
    """The answer, with a `result` or an `error`. Raises `Refusal` when the caller's token no longer holds."""
    with runtime.tenancy.in_use():
        return await _under_the_newest_policy(runtime, call, line)


async def _under_the_newest_policy(runtime: Runtime, call: Call, line: ClientChannel) -> Json:
    while True:
        try:
            if "requestState" in call.extras:
                return await _resume(runtime, await runtime.watcher.refresh(), call, line)
            if call.kind is Kind.TOOL and call.name in BUILT_IN:
                return await _built_in(runtime, call, line)
            return await _attempt(runtime, runtime.watcher.snapshot, call, line)
        except Stale:
            await runtime.watcher.refresh()
        except (LogUnavailable, Error) as error:
            if isinstance(error, Error):
                logger.error("A call was refused, because the database failed: %s", error)
            return respond.refused(call, Reason(Code.LOG_UNAVAILABLE))


async def _built_in(runtime: Runtime, call: Call, line: ClientChannel) -> Json:
    if problems := BUILT_IN_SCHEMAS[call.name].problems(call.arguments):
        wrong = denial(Code.BAD_ARGUMENTS, problems="; ".join(problems))
        return await refuse(runtime, runtime.watcher.snapshot, call, None, wrong)
    if call.name == CONTINUE:
        return await _continue(runtime, call, call.arguments["ticket"].strip(), line)
    if call.name == FIND:
        snapshot = await confirm(runtime, call.caller, call.origin)
        return await asyncio.to_thread(find, snapshot, call.caller, call.server, call.arguments)
    return await run(
        runtime, replace(call, name=call.arguments["name"], arguments=call.arguments.get("arguments", {})), line
    )


async def _continue(runtime: Runtime, call: Call, asked: str, line: ClientChannel) -> Json:
    position = PagePosition.parse(asked)
    if position is None:
        return await refuse(runtime, runtime.watcher.snapshot, call, None, denial(Code.NO_SUCH_TICKET))
    is_step = "run" in call.origin
    if not is_step and (run_id := await ticket_follower.run_behind(runtime, position.ticket_id, call.caller.member_id)):
        return await steps.resume(runtime, call, position._replace(ticket_id=run_id), line, run)
    return await ticket_follower.follow(runtime, call, position, line)


async def _attempt(runtime: Runtime, snapshot: Snapshot, call: Call, line: ClientChannel) -> Json:
    named = snapshot.find(call.kind, call.name, call.server)
    if named and any(rule.is_slow for rule in named.rules):  # The rule remembers, and other calls go on meanwhile.
        await asyncio.to_thread(target_of, snapshot, call, facts())
    tool, decision = target_of(snapshot, call, facts(runtime.meter.usage))
    if tool is None:
        return await refuse(runtime, snapshot, call, tool, decision)
    fields = events.call_fields(snapshot, call, tool, decision)
    if tool.skill:
        return await steps.begin(runtime, snapshot, call, tool, decision, fields, line, run)
    # Also when it is denied by now: whoever repeats a call that has run must not hear that it was refused.
    if fields["arguments_digest"] in runtime.watcher.begun and (
        earlier := await _ticket_to_join(runtime, call, fields)
    ):
        return await ticket_follower.follow(runtime, call, PagePosition(earlier.id), line, is_repeat=True)
    if decision.verdict is Verdict.DENY:
        return await refuse(runtime, snapshot, call, tool, decision, fields)
    runtime.recorder.check_space()
    if decision.verdict is Verdict.HOLD:
        return await _hold(runtime, snapshot, call, tool, decision, fields, line)
    flight = Flight(runtime, snapshot, call, tool, fields, line)
    try:
        if not await flight.take_off(
            line,
            lambda started, counts: runtime.recorder.append(Entry("call.started", started), snapshot.version, counts),
        ):
            return respond.refused(call, Reason(Code.WITHDRAWN))
    except NoSlot as full:
        return await refuse(runtime, snapshot, call, tool, denial(full.code, server=tool.server.slug))
    return await _see_through(runtime, flight, line)


async def _ticket_to_join(runtime: Runtime, call: Call, fields: Json) -> Ticket | None:
    look_up = partial(joining.find_ticket, fields["arguments_digest"], call.caller.token_id, is_step="run" in fields)
    return await runtime.database(look_up)


async def _hold(
    runtime: Runtime, snapshot: Snapshot, call: Call, tool: Tool, decision: Decision, fields: Json, line: ClientChannel
) -> Json:
    approvers = len(approvers_of(snapshot, tool, call.caller.member_id, facts()))
    if approvers < decision.approvals:
        too_few = denial(Code.TOO_FEW_APPROVERS, decision.source, needed=decision.approvals, approvers=approvers)
        return await refuse(runtime, snapshot, call, tool, too_few)
    asked = ticket_follower.new_ticket(call, tool, fields)
    asked.unattended = tool.run_when_approved or call.run_when_approved
    terms = replace(snapshot.terms_of(tool), approvals=decision.approvals)
    try:
        ticket = await runtime.database(ticket_actions.hold, asked, fields, call.arguments, terms, snapshot)
    except ticket_actions.TooManyPending:
        return await refuse(runtime, snapshot, call, tool, denial(Code.TOO_MANY_PENDING, most=snapshot.max_pending))
    return await ticket_follower.follow(runtime, call, PagePosition(ticket.id), line, is_repeat=ticket is not asked)


async def _see_through(runtime: Runtime, flight: Flight, line: ClientChannel) -> Json:
    if question := await flight.attend(line):
        return question
    if not flight.task.done():
        if line.gone.done() and (line.gone.result() or flight.tool.kind is not Kind.TOOL):
            flight.cancel()
        else:
            with suppress(Error):  # The call is under way, so with no ticket to give there is only waiting on.
                return respond.still_running(flight.call, await ticket_follower.adopt(runtime, flight))
        await asyncio.wait([flight.task])
    answer = await ticket_follower.first_page(runtime, flight)
    runtime.meter.charge(flight.snapshot, flight.call.caller, flight.tool, answer)
    return answer


async def _resume(runtime: Runtime, snapshot: Snapshot, call: Call, line: ClientChannel) -> Json:
    """A stateless host comes back with its answers to what the server asked."""
    flight, question = runtime.questions.get(call.extras["requestState"], (None, None))
    if flight is None or question is None or flight.call.caller != call.caller:
        return await refuse(runtime, snapshot, call, None, denial(Code.NO_SUCH_QUESTION))
    tool, decision = target_of(snapshot, flight.call, facts())
    is_denied = decision.verdict is Verdict.DENY
    ticket_id = flight.fields.get("ticket", "")
    # A local server has done the work by now, so its answer is taken for the record even if the result is withheld.
    if call.caller.is_local or not is_denied:
        runtime.questions.pop(question.id, None)
        if not question.answers.done():
            key = local_servers.ANSWER_KEY if call.caller.is_local else "inputResponses"
            question.answers.set_result(call.extras.get(key) or {})
    if is_denied:
        if call.caller.is_local:
            await asyncio.wait([flight.task])
        with suppress(Stale):  # The answer has been taken, so this request cannot be made again.
            await withheld_results.note(runtime, snapshot, call, flight.fields, ticket_id, decision.reason)
        progress = Progress.after(flight.task.result().outcome) if flight.task.done() else Progress.RUNNING
        name = flight.tool.exposed_name
        return withheld_results.answer(call, tool, name, progress or Progress.UNKNOWN, decision.reason, ticket_id)
    if ticket_id:
        return await ticket_follower.follow(runtime, call, PagePosition(ticket_id), line)
    return await _see_through(runtime, flight, line)
