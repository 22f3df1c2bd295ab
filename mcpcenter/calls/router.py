"""Takes a call from its decision to its answer, by way of a ticket or a skill's run if it needs one."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import replace

from django.db import Error

from mcpcenter.actions.calls.stale_decisions import StaleDecision
from mcpcenter.calls.auth.host_tokens import HostAuthenticator
from mcpcenter.calls.call import Call
from mcpcenter.calls.client_channel import ClientChannel
from mcpcenter.calls.deferred.held_calls import hold_for_approval
from mcpcenter.calls.deferred.store_later_pages import present_first_page
from mcpcenter.calls.deferred.tickets import Tickets
from mcpcenter.calls.pipeline import respond, withheld_results
from mcpcenter.calls.pipeline.concurrency_limits import TooManyCalls
from mcpcenter.calls.pipeline.context import CallContext
from mcpcenter.calls.pipeline.decide import Target, decide_call, has_slow_rule
from mcpcenter.calls.pipeline.dispatch import Dispatcher
from mcpcenter.calls.pipeline.record_refusals import record_withheld, refuse, refuse_decided
from mcpcenter.calls.pipeline.result_pages import PagePosition
from mcpcenter.calls.pipeline.running_call import RunningCall
from mcpcenter.calls.relay import hand_over_to_client
from mcpcenter.calls.runtime.batch_commit import LogUnavailable
from mcpcenter.calls.runtime.core import Runtime
from mcpcenter.calls.skills.start_and_resume import SkillRuns
from mcpcenter.calls.tool_listing import search_tools
from mcpcenter.policy.decision import Decision, Reason, ReasonCode, build_denial
from mcpcenter.policy.listing.tool_lists import BUILT_IN_TOOLS, CONTINUE_TOOL, FIND_TOOL
from mcpcenter.policy.tools.schema_validation import Schema
from mcpcenter.policy.types import Json, ToolKind, Verdict
from mcpcenter.queries.policy_snapshot.snapshot import CenterSnapshot, build_facts

BUILT_IN_SCHEMAS = {name: Schema(body["inputSchema"]) for name, body in BUILT_IN_TOOLS.items()}
logger = logging.getLogger(__name__)


class CallRouter:
    """Handles every call, from whichever interface, and every step of a skill."""

    def __init__(
        self, runtime: Runtime, authenticator: HostAuthenticator, dispatcher: Dispatcher, tickets: Tickets
    ) -> None:
        self._runtime = runtime
        self._authenticator = authenticator
        self._dispatcher = dispatcher
        self._tickets = tickets
        self.skill_runs = SkillRuns(runtime, self.handle)

    async def handle(self, call: Call, channel: ClientChannel) -> Json:
        """Return the call's answer. Raises `CallerRejected` if the caller's token is no longer valid."""
        with self._runtime.leases.in_use():
            while True:
                try:
                    return await self._route(call, channel)
                except StaleDecision:  # The policy has changed since the call was decided.
                    await self._runtime.policy.refresh()
                except (LogUnavailable, Error) as error:
                    if isinstance(error, Error):
                        logger.error("A call was refused, because the database failed: %s", error)
                    return respond.refused(call, Reason(ReasonCode.LOG_UNAVAILABLE))

    async def _route(self, call: Call, channel: ClientChannel) -> Json:
        if "requestState" in call.extra_params:
            return await self._answer_question(call, channel)
        if call.kind is ToolKind.TOOL and call.name in BUILT_IN_TOOLS:
            return await self._call_built_in(call, channel)
        snapshot = self._runtime.policy.snapshot
        if has_slow_rule(snapshot, call):  # The rule caches its result, so the decision below is quick.
            await asyncio.to_thread(decide_call, snapshot, call, build_facts())
        tool, decision = decide_call(snapshot, call, build_facts(self._runtime.usage.usage))
        if tool is None:
            return await refuse(self._runtime, snapshot, call, None, decision)
        context = CallContext.build(snapshot, call, tool, decision)
        if tool.skill:
            return await self.skill_runs.start(context, channel)
        # This comes before a denial, because whoever repeats a call that has run must not hear that it was refused.
        if repeated := await self._tickets.find_repeated(context):
            return await self._tickets.follow(call, PagePosition(repeated.id), channel, is_repeat=True)
        if decision.verdict is Verdict.DENY:
            return await refuse_decided(self._runtime, context)
        self._runtime.audit.require_disk_space()
        if decision.verdict is Verdict.HOLD:
            return await hold_for_approval(self._runtime, self._tickets, context, channel)
        try:
            running = await self._dispatcher.start(context, channel)
        except TooManyCalls as error:
            return await refuse_decided(self._runtime, context, error.denial)
        if running is None:
            return respond.refused(call, Reason(ReasonCode.WITHDRAWN))
        return await self._wait_for_result(running, channel)

    async def _wait_for_result(self, running: RunningCall, channel: ClientChannel) -> Json:
        """Return the result of a call that has no ticket, or give it a ticket if the caller's wait ends first."""
        context = running.context
        if question := await self._dispatcher.wait(running, channel):
            return question
        if not running.task.done():
            can_come_back = context.tool.kind is ToolKind.TOOL
            if channel.is_cancelled or (channel.disconnected.done() and not can_come_back):
                running.cancel()
            else:
                with suppress(Error):  # The call is under way, so if no ticket can be stored the caller waits on.
                    return respond.still_running(context.call, await self._tickets.issue_for_slow_call(running))
            await asyncio.wait([running.task])
        answer = await present_first_page(self._runtime, running)
        self._runtime.usage.charge_result(context.snapshot, context.call.caller, context.tool, answer)
        return answer

    async def _call_built_in(self, call: Call, channel: ClientChannel) -> Json:
        """Serve `center_continue`, `center_find` or `center_call`."""
        if problems := BUILT_IN_SCHEMAS[call.name].list_errors(call.arguments):
            return await self._refuse(call, build_denial(ReasonCode.BAD_ARGUMENTS, problems="; ".join(problems)))
        if call.name == CONTINUE_TOOL:
            return await self._continue(call, channel)
        if call.name == FIND_TOOL:
            snapshot = await self._authenticator.revalidate(call.caller, call.origin)
            return await asyncio.to_thread(search_tools, snapshot, call.caller, call.server, call.arguments)
        inner_call = replace(call, name=call.arguments["name"], arguments=call.arguments.get("arguments", {}))
        return await self.handle(inner_call, channel)

    async def _continue(self, call: Call, channel: ClientChannel) -> Json:
        position = PagePosition.parse(call.arguments["ticket"].strip())
        if position is None:
            return await self._refuse(call, build_denial(ReasonCode.NO_SUCH_TICKET))
        if call.step is None:
            # A caller who continues one step of a skill continues its whole run.
            run_id = await self._tickets.find_run_id(position.ticket_id, call.caller.member_id)
            if run_id:
                return await self.skill_runs.follow(call, position._replace(ticket_id=run_id), channel)
        return await self._tickets.follow(call, position, channel)

    async def _answer_question(self, call: Call, channel: ClientChannel) -> Json:
        """Pass a stateless host's answers on to the server that asked, and go on waiting for that call."""
        snapshot = await self._runtime.policy.refresh()
        pending = self._dispatcher.find_question(call.extra_params["requestState"], call.caller)
        if pending is None:
            return await refuse(self._runtime, snapshot, call, None, build_denial(ReasonCode.NO_SUCH_QUESTION))
        running = pending.running
        target = decide_call(snapshot, running.context.call, build_facts())
        is_denied = target.decision.verdict is Verdict.DENY
        # A local server has done the work by now, so its answer is taken for the record even if the result is withheld.
        if call.caller.is_local or not is_denied:
            key = hand_over_to_client.ANSWER_KEY if call.caller.is_local else "inputResponses"
            self._dispatcher.answer_question(pending, call.extra_params.get(key) or {})
        if is_denied:
            return await self._withhold(snapshot, call, running, target)
        if running.context.ticket_id:
            return await self._tickets.follow(call, PagePosition(running.context.ticket_id), channel)
        return await self._wait_for_result(running, channel)

    async def _withhold(self, snapshot: CenterSnapshot, call: Call, running: RunningCall, target: Target) -> Json:
        """Answer a caller who has lost access to a call between the server's question and the host's answer."""
        context = running.context
        reason = target.decision.reason
        if call.caller.is_local:
            await asyncio.wait([running.task])
        with suppress(StaleDecision):  # The answer has been taken, so this request cannot be made again.
            await record_withheld(self._runtime, snapshot, call, context.names, context.ticket_id, reason)
        name = context.tool.exposed_name
        return withheld_results.build_answer(call, target.tool, name, running.progress, reason, context.ticket_id)

    async def _refuse(self, call: Call, decision: Decision) -> Json:
        return await refuse(self._runtime, self._runtime.policy.snapshot, call, None, decision)
