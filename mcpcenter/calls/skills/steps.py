"""Runs the steps of a skill. Each takes the ordinary path as the caller, and a step that is done is never run again."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from functools import partial

import msgspec
from django.db import Error
from django.utils.translation import gettext as _
from msgspec.structs import replace

from mcpcenter.actions.calls import skill_runs
from mcpcenter.actions.calls.skill_runs import OpenStep
from mcpcenter.calls.call import Call, SkillStepRef
from mcpcenter.calls.client_channel import ClientChannel
from mcpcenter.calls.pipeline import notices, respond, result_pages, withheld_results
from mcpcenter.calls.pipeline.decide import Target
from mcpcenter.calls.pipeline.guard import guard_answer
from mcpcenter.calls.pipeline.notices import MASKED_KEY, OUTCOME_KEY
from mcpcenter.calls.pipeline.result_pages import PagePosition
from mcpcenter.calls.pipeline.result_summary import summarize
from mcpcenter.calls.read_answers import extract_text
from mcpcenter.calls.runtime.core import Runtime
from mcpcenter.calls.skills.progress import append_text, describe_done_steps
from mcpcenter.models import Run
from mcpcenter.policy.decide import decide
from mcpcenter.policy.decision import Caller, DecisionRequest, Reason, ReasonCode
from mcpcenter.policy.listing.tool_lists import CONTINUE_TOOL
from mcpcenter.policy.masks.masker import TOKEN_ONLY_MASKER
from mcpcenter.policy.skill_expressions import SKILLS_SERVER, build_step_arguments, evaluate
from mcpcenter.policy.snapshot import SkillStep, Tool
from mcpcenter.policy.types import Json, Outcome, ReportedOutcome, ToolKind, Verdict
from mcpcenter.queries.policy_snapshot.snapshot import CenterSnapshot, build_facts

RUN_KEY = "mcpcenter/run"
STEP_KEY = "mcpcenter/step"
MAX_JOURNAL_BYTES = 16 << 20
RELEASE_TIMEOUT_SECONDS = 5  # After that the caller is answered, while the database is tried further.
HandleCall = Callable[[Call, ClientChannel], Awaitable[Json]]

logger = logging.getLogger(__name__)


class SkillFailed(Exception):
    """The skill cannot go on, and its run ends with this outcome."""

    def __init__(self, message: str, outcome: Outcome = Outcome.ERROR) -> None:
        self.message = message
        self.outcome = outcome


def decide_skill(snapshot: CenterSnapshot, caller: Caller, run: Run) -> Target:
    """Return a run's skill as it is now, and whether the caller may still use it."""
    tool = snapshot.find_tool(ToolKind.TOOL, run.call.tool, SKILLS_SERVER)
    return Target(tool, decide(snapshot, DecisionRequest(caller, tool), build_facts()))


def present_run_page(call: Call, tool: Tool, run: Run, position: PagePosition, notes: Json) -> Json:
    """Return a page of a finished run's answer, fitted to the host that asks."""
    limit = result_pages.get_page_limit(ToolKind.TOOL, tool, call.origin.host)
    return result_pages.present_stored(run.journal.pages[position.page - 1], position, limit, notes)


class StepRunner:
    """Takes a claimed run on for as long as its caller waits, and then releases it."""

    def __init__(
        self,
        runtime: Runtime,
        handle_call: HandleCall,
        call: Call,
        tool: Tool,
        run: Run,
        channel: ClientChannel,
        notes: Json,
    ) -> None:
        assert tool.skill
        self._runtime = runtime
        self._handle_call = handle_call
        self._call = call
        self._tool = tool
        self._skill = tool.skill
        self._run = run
        self._journal = run.journal
        self._channel = channel
        self._step_channel = channel.without_host()
        self._notes = notes

    async def run(self, *, is_resumed: bool) -> Json | None:
        """Return the caller's answer, or None if the policy has changed and the run must be decided again."""
        try:
            return await self._run_remaining_steps(is_resumed)
        except Error as error:
            logger.error("A skill was interrupted, because the database failed: %s", error)
            reason = Reason(ReasonCode.LOG_UNAVAILABLE)
            name = self._tool.exposed_name
            answer = withheld_results.build_answer(
                self._call, self._tool, name, ReportedOutcome.RUNNING, reason, self._run.pk
            )
            return append_text(answer, describe_done_steps(self._run))
        finally:
            releasing = self._runtime.tasks.start(self._release())
            await asyncio.wait([releasing], timeout=RELEASE_TIMEOUT_SECONDS)

    async def _release(self) -> None:
        still_ours = Run.objects.filter(pk=self._run.pk, lease=self._run.lease)
        if not self._run.is_done:
            await self._runtime.database.run_with_retries(skill_runs.release, still_ours)

    async def _run_remaining_steps(self, is_resumed: bool) -> Json | None:
        if self._skill.fingerprint != self._run.fingerprint:
            return await self._fail(SkillFailed(_("The skill was edited meanwhile.")), None)
        remaining = self._skill.steps[len(self._journal.steps) :]
        for step in remaining:
            is_first = step is remaining[0]
            if not is_first and not await self._may_go_on():
                return None
            try:
                pause = await self._run_step(step, may_have_started=is_resumed and is_first)
            except SkillFailed as failure:
                return await self._fail(failure, step)
            if pause:
                return notices.add(self._notes, pause)
            is_still_ours = await self._runtime.database(skill_runs.save_progress, self._run)
            is_wait_over = self._channel.disconnected.done() or time.monotonic() >= self._step_channel.deadline
            if not is_still_ours or (is_wait_over and step is not remaining[-1]):
                return notices.add(self._notes, respond.still_running(self._call, self._run))
        try:
            result = self._build_output()
        except SkillFailed as failure:
            return await self._fail(failure, None)
        return await self._finish(result, Outcome.OK)

    async def _may_go_on(self) -> bool:
        """Return whether the skill is still as it was, and the caller may still use it."""
        tool, decision = decide_skill(await self._runtime.policy.refresh(), self._call.caller, self._run)
        if tool is None or tool.skill is None or decision.verdict is Verdict.DENY:
            return False
        return tool.skill.fingerprint == self._run.fingerprint

    async def _run_step(self, step: SkillStep, *, may_have_started: bool) -> Json | None:
        """Run one step and put its result in the journal. Return the caller's answer if the step is not over."""
        if may_have_started and not self._run.ticket:
            await self._recover_open_step()
        answer = await self._handle_call(self._build_step_call(step), self._step_channel)
        meta = answer.get("result", {}).get("_meta", {})
        if meta.get(respond.UNKNOWN_KEY):
            raise _unknown_outcome()
        if ticket_id := respond.find_ticket(answer):
            return await self._pause_for_ticket(step, ticket_id, answer)
        if withheld := meta.get(withheld_results.WITHHELD_KEY):
            if "ticket" not in withheld:
                raise SkillFailed(extract_text(answer))
            return await self._pause_for_withheld_result(withheld["ticket"], answer)
        if "error" in answer or answer["result"].get("isError"):
            is_refused = respond.REFUSAL_KEY in meta
            if is_refused and not self._channel.is_listening:
                return answer  # It has not run, and the caller may come back to it.
            raise SkillFailed(extract_text(answer), Outcome.REFUSED if is_refused else Outcome.ERROR)
        if len(self._run.sealed) + len(msgspec.json.encode(answer)) > MAX_JOURNAL_BYTES:
            text = _("It ran, but the results are over the limit of %(size)d MiB.")
            raise SkillFailed(text % {"size": MAX_JOURNAL_BYTES >> 20})
        self._journal.steps[step.id] = answer["result"]
        self._run.ticket = ""
        return None

    async def _recover_open_step(self) -> None:
        """Take up a step that a dead process had started. Without a ticket, its result is lost."""
        if open_step := await self._runtime.database(skill_runs.find_open_step, self._run):
            self._run.ticket = open_step.ticket_id
            if not open_step.ticket_id:
                raise _unknown_outcome()

    async def _pause_for_ticket(self, step: SkillStep, ticket_id: str, answer: Json) -> Json:
        await self._save_step_ticket(ticket_id)
        text = _('This is step "%(step)s" of %(skill)s, which goes on from here.')
        text %= {"step": step.id, "skill": self._tool.exposed_name}
        return append_text(answer, f"{text} {describe_done_steps(self._run)}")

    async def _pause_for_withheld_result(self, ticket_id: str, answer: Json) -> Json:
        await self._save_step_ticket(ticket_id)
        text = _("%(skill)s stops here for now.") % {"skill": self._tool.exposed_name}
        paused = notices.add_texts(answer["result"], {OUTCOME_KEY: ReportedOutcome.RUNNING.value}) | {"isError": True}
        return append_text({"result": paused}, f"{text} {describe_done_steps(self._run, await self._find_open_step())}")

    async def _save_step_ticket(self, ticket_id: str) -> None:
        self._run.ticket = ticket_id
        await self._runtime.database(skill_runs.save_progress, self._run)

    async def _find_open_step(self) -> OpenStep | None:
        await self._runtime.audit.flush()
        return await self._runtime.database(skill_runs.find_open_step, self._run)

    def _build_step_call(self, step: SkillStep) -> Call:
        """Return the call of a step's tool, or the call that continues the step if it has a ticket."""
        run = self._run
        caller = self._call.caller
        origin = replace(self._call.origin, trace_id=run.call.trace_id)
        reference = SkillStepRef(self._tool.name, run.pk, step.id, run.digest)
        if run.ticket:
            return Call(caller, ToolKind.TOOL, CONTINUE_TOOL, {"ticket": run.ticket}, origin, step=reference)
        assert step.tool
        try:
            arguments = build_step_arguments(step.arguments, self._journal.variables)
        except ValueError as error:
            raise SkillFailed(str(error)) from None
        call = Call(caller, ToolKind.TOOL, step.tool.exposed_name, arguments, origin, step=reference)
        call.run_when_approved = self._call.run_when_approved
        return call

    def _build_output(self) -> Json:
        """Return the skill's result, which is its output expression or else the content of its last step."""
        if not self._skill.output:
            last_result = self._journal.steps[self._skill.steps[-1].id]
            result: Json = {"content": last_result.get("content", [])}
            self._journal.output = extract_text({"result": result})
            return result
        try:
            output = evaluate(self._skill.output, self._journal.variables)
        except ValueError as error:
            raise SkillFailed(str(error)) from None
        self._journal.output = output
        if output is None:
            raise SkillFailed(_("Its output, %(output)s, found nothing.") % {"output": self._skill.output})
        text = output if isinstance(output, str) else msgspec.json.encode(output).decode()
        return {"content": [{"type": "text", "text": text}]}

    async def _fail(self, failure: SkillFailed, step: SkillStep | None) -> Json:
        """End the run with an error that says where it failed and which steps were done."""
        open_step = await self._find_open_step()
        if step and open_step and open_step.progress is not ReportedOutcome.OK:
            open_step = None  # The failure itself tells of that step.
        text = _('%(skill)s failed at step "%(step)s" (%(tool)s).') if step else _("%(skill)s failed.")
        text %= {"skill": self._tool.exposed_name, "step": step and step.id, "tool": step and step.label}
        answer = respond.error(ToolKind.TOOL, f"{text} {describe_done_steps(self._run, open_step)}\n{failure.message}")
        return await self._finish(answer["result"], failure.outcome, step)

    async def _finish(self, result: Json, outcome: Outcome, failed_step: SkillStep | None = None) -> Json:
        """Guard, page and store the skill's result, record its end, and return its first page."""
        run = self._run
        guarded = guard_answer({"result": result}, self._tool, TOKEN_ONLY_MASKER)
        notes = guarded.for_caller.notes
        notes[RUN_KEY] = run.pk
        summary = summarize(
            self._runtime.policy.snapshot,
            guarded.masked,
            self._tool,
            self._journal.inputs,
            has_masked_arguments=run.call.has_masked_arguments,
        )
        event_fields: Json = {"outcome": outcome, "summary": summary}
        if failed_step:
            notes[STEP_KEY] = event_fields["step"] = failed_step.id
        if any(MASKED_KEY in step_result.get("_meta", ()) for step_result in self._journal.steps.values()):
            notes[MASKED_KEY] = True
        limit = result_pages.get_page_limit(ToolKind.TOOL, self._tool, run.call.host)
        self._journal.pages = result_pages.to_stored(result_pages.split(guarded.for_caller, limit))
        await self._runtime.audit.flush()  # So that the log has its steps before its end.
        await self._runtime.database(
            partial(skill_runs.finish, run, event_fields, is_collected=self._channel.is_listening)
        )
        run.is_done = True
        return present_run_page(self._call, self._tool, run, PagePosition(run.pk), self._notes)


def _unknown_outcome() -> SkillFailed:
    return SkillFailed(_("It was sent to its server, and its outcome is unknown."), Outcome.UNKNOWN)
