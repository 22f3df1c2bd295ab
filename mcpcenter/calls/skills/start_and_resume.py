"""Starts the run of a skill, and follows it for a caller who comes back with its ticket or repeats the call."""

import asyncio
from functools import partial

import msgspec

from mcpcenter.actions.calls import repeated_calls, skill_runs
from mcpcenter.calls.call import Call
from mcpcenter.calls.client_channel import ClientChannel
from mcpcenter.calls.deferred.follower_base import Follower
from mcpcenter.calls.deferred.ticket_follower import load_ticket
from mcpcenter.calls.pipeline import events, notices, respond, withheld_results
from mcpcenter.calls.pipeline.context import CallContext
from mcpcenter.calls.pipeline.decide import Target
from mcpcenter.calls.pipeline.record_refusals import record_withheld, refuse_decided, refuse_follow_up
from mcpcenter.calls.pipeline.result_pages import PagePosition
from mcpcenter.calls.runtime.core import Runtime
from mcpcenter.calls.skills.progress import append_text, describe_done_steps, get_progress
from mcpcenter.calls.skills.steps import HandleCall, StepRunner, decide_skill, present_run_page
from mcpcenter.models import Run
from mcpcenter.models.skill_runs import Journal
from mcpcenter.policy.decide import decide
from mcpcenter.policy.decision import Decision, DecisionRequest, Reason, ReasonCode
from mcpcenter.policy.snapshot import Skill, Tool
from mcpcenter.policy.types import Grade, Json, ReportedOutcome, Verdict
from mcpcenter.queries.policy_snapshot.snapshot import CenterSnapshot, build_facts

POLL_SECONDS = 0.1


class SkillRuns:
    """Starts and continues the runs of skills. Each step goes back to `handle_call` as a call."""

    def __init__(self, runtime: Runtime, handle_call: HandleCall) -> None:
        self._runtime = runtime
        self._create_follower = partial(RunFollower, runtime, handle_call)

    async def start(self, context: CallContext, channel: ClientChannel) -> Json:
        """Start a run of the skill, or go on with an earlier one that this call repeats."""
        call = context.call
        skill = context.tool.skill
        assert skill
        new_run = self._build_run(context, skill)
        if context.decision.verdict is Verdict.DENY:
            # Whoever repeats a skill that has run must not hear that it was refused.
            find_run = partial(
                repeated_calls.find_joinable_run, new_run.digest, call.caller.token_id, needs_approval=False
            )
            run = await self._runtime.database(find_run)
            if run is None:
                return await refuse_decided(self._runtime, context)
        else:
            self._runtime.audit.require_disk_space()
            needs_approval = _has_held_step(context, skill)
            run = await self._runtime.database(skill_runs.start, new_run, context.snapshot.version, needs_approval)
        if run is new_run:
            return await self._create_follower(call, PagePosition(run.pk), channel, {}).run_new(run, context.tool)
        started_at = await self._runtime.database(skill_runs.find_replay_time, run)
        notes = notices.build_replay_note(started_at) if started_at else {}
        return await self._create_follower(call, PagePosition(run.pk), channel, notes).follow()

    async def follow(self, call: Call, position: PagePosition, channel: ClientChannel) -> Json:
        """Go on with a run, or hand out a page of its answer."""
        return await self._create_follower(call, position, channel, {}).follow()

    def _build_run(self, context: CallContext, skill: Skill) -> Run:
        """Return an unsaved run, which this process has claimed."""
        call = context.call
        run = Run(member_id=call.caller.member_id, fingerprint=skill.fingerprint, lease=self._runtime.leases.current_id)
        run.digest = context.recorded_arguments.digest if call.joins_repeats else run.pk
        run.joinable = context.tool.grade is not Grade.LOW  # One that only reads is joined once it is left waiting.
        run.record_text = msgspec.json.encode(events.describe_call(context) | {"run": run.pk}).decode()
        run.journal = Journal(skill.defaults | call.arguments)
        return run


def _has_held_step(context: CallContext, skill: Skill) -> bool:
    decisions = (
        decide(context.snapshot, DecisionRequest(context.call.caller, step.tool), build_facts()) for step in skill.steps
    )
    return any(decision.verdict is Verdict.HOLD for decision in decisions)


class RunFollower(Follower[Run]):
    """Follows a skill's run for one request. `notes` are added to the answer."""

    def __init__(
        self,
        runtime: Runtime,
        handle_call: HandleCall,
        call: Call,
        position: PagePosition,
        channel: ClientChannel,
        notes: Json,
    ) -> None:
        super().__init__(runtime, call, position, channel)
        self._handle_call = handle_call
        self._notes = notes
        self._started: Run | None = None  # The run, once one of its steps is known to have been started.

    async def run_new(self, run: Run, tool: Tool) -> Json:
        """Take on a run that this request has just started."""
        return await self._run_steps(run, tool, is_resumed=False) or await self.follow()

    async def _run_steps(self, claimed: Run, tool: Tool, *, is_resumed: bool) -> Json | None:
        runner = StepRunner(self._runtime, self._handle_call, self._call, tool, claimed, self._channel, self._notes)
        answer = await runner.run(is_resumed=is_resumed)
        if claimed.journal.steps:
            self._started = claimed
        return answer

    async def _load(self) -> tuple[CenterSnapshot, Run | None]:
        snapshot = await self._runtime.policy.refresh()
        run = await self._runtime.database(skill_runs.load, self._position.ticket_id, self._call.caller.member_id)
        if run and (run.journal.steps or await self._has_started_its_step(run)):
            self._started = run
        return snapshot, run

    async def _has_started_its_step(self, run: Run) -> bool:
        ticket = await load_ticket(self._runtime, run.ticket, run.member_id) if run.ticket else None
        return ticket is not None and ticket.progress is not None

    def _note_loaded(self, run: Run) -> None:
        self._call.origin.trace_id = run.call.trace_id  # All requests for a run are one trace, as the host is told.

    def _decide(self, snapshot: CenterSnapshot, run: Run) -> Target:
        return decide_skill(snapshot, self._call.caller, run)

    async def _deny(self, snapshot: CenterSnapshot, run: Run, tool: Tool | None, decision: Decision) -> Json:
        names = run.call.names
        open_step = await self._runtime.database(skill_runs.find_open_step, run)
        step_progress = open_step.progress if open_step else None
        if run.journal.steps or step_progress:
            await record_withheld(self._runtime, snapshot, self._call, names, run.pk, decision.reason)
            progress = get_progress(run, tool, step_progress)
            retry_with = run.pk if tool else ""
            answer = withheld_results.build_answer(
                self._call, tool, names.exposed, progress, decision.reason, retry_with
            )
        else:
            answer = await refuse_follow_up(self._runtime, snapshot, self._call, names, tool, decision)
        answer = append_text(answer, describe_done_steps(run, open_step))
        return withheld_results.mark_if_later_page(answer, self._position)

    async def _claim_and_run(self, snapshot: CenterSnapshot, run: Run, tool: Tool, decision: Decision) -> Json | None:
        claimed = await self._runtime.database(skill_runs.claim, run, self._runtime.leases.current_id)
        return await self._run_steps(claimed, tool, is_resumed=True) if claimed else None

    async def _wait_for_change(self, run: Run, timeout: float) -> None:
        await asyncio.sleep(POLL_SECONDS)

    async def _collect(self, snapshot: CenterSnapshot, run: Run, tool: Tool) -> Json:
        if self._position.page > len(run.journal.pages):
            return respond.refused(self._call, Reason(ReasonCode.NO_SUCH_TICKET))
        await self._record_collection(snapshot, run)
        return present_run_page(self._call, tool, run, self._position, self._notes)

    def _get_notes(self, run: Run) -> Json:
        return self._notes

    def _answer_without_database(self) -> Json | None:
        run = self._started
        if run is None:
            return None
        progress = get_progress(run, None, None) if run.is_done else ReportedOutcome.RUNNING
        reason = Reason(ReasonCode.LOG_UNAVAILABLE)
        answer = withheld_results.build_answer(self._call, None, run.call.name, progress, reason, str(self._position))
        return withheld_results.mark_if_later_page(append_text(answer, describe_done_steps(run)), self._position)
