"""Calling a skill. Each step takes the ordinary path as the caller, and what is done is never done again."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

import msgspec
from django.db import Error
from django.utils.translation import gettext as _

from mcpcenter.actions import joining, runs
from mcpcenter.actions.runs import OpenStep
from mcpcenter.calls.call import Call, ClientChannel
from mcpcenter.calls.pipeline import events, notices, respond, result_pages, withheld_results
from mcpcenter.calls.pipeline.guard import guard
from mcpcenter.calls.pipeline.notices import MASKED_KEY, OUTCOME_KEY
from mcpcenter.calls.pipeline.refuse import refuse
from mcpcenter.calls.pipeline.result_pages import PagePosition
from mcpcenter.calls.runtime.core import Runtime
from mcpcenter.calls.skills.progress import done_so_far, turn_away, with_text
from mcpcenter.models import Run
from mcpcenter.models.skills import Journal
from mcpcenter.policy.builtins import CONTINUE
from mcpcenter.policy.decide import decide
from mcpcenter.policy.decision import Code, Decision, Reason, Request, denial
from mcpcenter.policy.masking import NO_SECRETS
from mcpcenter.policy.skills import SKILLS, arguments_of, evaluate
from mcpcenter.policy.snapshot import SkillStep, Tool
from mcpcenter.policy.words import Grade, Json, Kind, Outcome, Progress, Verdict
from mcpcenter.queries.snapshot import Snapshot, facts

RUN_KEY, STEP_KEY = "mcpcenter/run", "mcpcenter/step"
LARGEST_JOURNAL = 16 << 20
POLL_SECONDS = 0.1
LET_GO_SECONDS = 5  # After that the caller is answered, while the database is tried further.
NO_NOTES: Json = {}
Path = Callable[[Runtime, Call, ClientChannel], Awaitable[Json]]

logger = logging.getLogger(__name__)


class Failed(Exception):
    def __init__(self, why: str, outcome: Outcome = Outcome.ERROR) -> None:
        self.why, self.outcome = why, outcome


async def begin(
    runtime: Runtime,
    snapshot: Snapshot,
    call: Call,
    tool: Tool,
    decision: Decision,
    fields: Json,
    line: ClientChannel,
    path: Path,
) -> Json:
    """Start a run of the skill, or go on with an earlier one that this call repeats."""
    assert tool.skill
    new = Run(member_id=call.caller.member_id, fingerprint=tool.skill.fingerprint, lease=runtime.tenancy.lease.id)
    # A check never joins, and one that only reads is joined only once it has been left waiting.
    new.digest = new.pk if "check" in call.origin else fields["arguments_digest"]
    if decision.verdict is Verdict.DENY:
        find = partial(joining.find_run, new.digest, call.caller.token_id, needs_approval=False)
        if (run := await runtime.database(find)) is None:
            return await refuse(runtime, snapshot, call, tool, decision, fields)
    else:
        runtime.recorder.check_space()
        new.joinable = tool.grade is not Grade.LOW
        new.record_text = msgspec.json.encode(fields | {"run": new.pk}).decode()
        new.journal = Journal(tool.skill.defaults | call.arguments)
        steps = (decide(snapshot, Request(call.caller, step.tool), facts()) for step in tool.skill.steps)
        needs_approval = any(step.verdict is Verdict.HOLD for step in steps)
        run = await runtime.database(runs.begin, new, snapshot.version, needs_approval)
    if run is new:
        return await _Driver(runtime, call, tool, new, line, path, {}).drive(is_resumed=False)
    started_at = await runtime.database(runs.replayed_since, run)
    return await resume(
        runtime, call, PagePosition(run.pk), line, path, notices.build_replay_note(started_at) if started_at else {}
    )


async def resume(
    runtime: Runtime, call: Call, position: PagePosition, line: ClientChannel, path: Path, notes: Json = NO_NOTES
) -> Json:
    """Go on with a run, or hand out a page of its answer. `notes` are added to the answer."""
    while True:
        snapshot = await runtime.watcher.refresh()
        run = await runtime.database(runs.load, position.ticket_id, call.caller.member_id)
        if run is None or call.server not in (None, SKILLS):
            return await refuse(runtime, snapshot, call, None, denial(Code.NO_SUCH_TICKET))
        call.origin["trace_id"] = run.record["trace_id"]
        tool = snapshot.find(Kind.TOOL, run.record["tool"], SKILLS)
        if (decision := decide(snapshot, Request(call.caller, tool), facts())).verdict is Verdict.DENY or not tool:
            answer = await turn_away(runtime, snapshot, call, tool, run, decision)
            return withheld_results.of_page(answer, position)
        if run.is_done:
            if position.page > len(run.journal.pages):
                return respond.refused(call, Reason(Code.NO_SUCH_TICKET))
            if line.is_listening:
                about = {key: run.record[key] for key in ("name", "server", "tool", "run")} | {"page": position.page}
                event = events.caller_fields(snapshot, call.caller) | call.origin | about
                await runtime.database(runs.collect, run, event, snapshot.version)
            return _present(call, tool, run, position, notes)
        if claimed := await runtime.database(runs.claim, run, runtime.tenancy.lease.id):
            return await _Driver(runtime, call, tool, claimed, line, path, notes).drive(is_resumed=True)
        if line.gone.done() or time.monotonic() >= line.deadline:
            return notices.add(notes, respond.still_running(call, run))
        await asyncio.sleep(POLL_SECONDS)


def _present(call: Call, tool: Tool, run: Run, position: PagePosition, notes: Json) -> Json:
    limit = result_pages.get_page_limit(Kind.TOOL, tool, call.origin.get("host"))
    return result_pages.present_stored(run.journal.pages[position.page - 1], position, limit, notes)


class _Driver:
    """Takes a claimed run on for as long as its caller waits."""

    def __init__(
        self, runtime: Runtime, call: Call, tool: Tool, run: Run, line: ClientChannel, path: Path, notes: Json
    ) -> None:
        assert tool.skill
        self._runtime, self._call, self._tool, self._run, self._path = runtime, call, tool, run, path
        self._skill, self._journal = tool.skill, run.journal
        self._callers_line = line
        self._line = line.without_host()
        self._notes = notes

    async def drive(self, *, is_resumed: bool) -> Json:
        if answer := await self._drive(is_resumed):
            return answer
        position = PagePosition(self._run.pk)
        return await resume(self._runtime, self._call, position, self._callers_line, self._path, self._notes)

    async def _drive(self, is_resumed: bool) -> Json | None:
        try:
            return await self._take_steps(is_resumed)
        except Error as error:
            logger.error("A skill was interrupted, because the database failed: %s", error)
            name, reason = self._tool.exposed_name, Reason(Code.LOG_UNAVAILABLE)
            answer = withheld_results.answer(self._call, self._tool, name, Progress.RUNNING, reason, self._run.pk)
            return with_text(answer, done_so_far(self._run))
        finally:
            letting_go = self._runtime.start(self._let_go())
            await asyncio.wait([letting_go], timeout=LET_GO_SECONDS)

    async def _let_go(self) -> None:
        ours = Run.objects.filter(pk=self._run.pk, lease=self._run.lease)
        while not self._run.is_done:
            try:
                await self._runtime.database(runs.let_go, ours)
                return
            except Error:
                await asyncio.sleep(1)

    async def _is_unchanged(self) -> bool:
        """Return whether the skill is still as it was, and the caller may still use it."""
        snapshot = await self._runtime.watcher.refresh()
        tool = snapshot.find(Kind.TOOL, self._tool.name, SKILLS)
        is_same = bool(tool and tool.skill and tool.skill.fingerprint == self._run.fingerprint)
        return is_same and decide(snapshot, Request(self._call.caller, tool), facts()).verdict is not Verdict.DENY

    async def _take_steps(self, is_resumed: bool) -> Json | None:
        """Return the caller's answer, or None if the policy has changed and the run must be looked at again."""
        if self._skill.fingerprint != self._run.fingerprint:
            return await self._fail(Failed(_("The skill was edited meanwhile.")), None)
        left = self._skill.steps[len(self._journal.steps) :]
        step = None
        try:
            for step in left:
                if step is not left[0] and not await self._is_unchanged():
                    return None
                if waiting := await self._take(step, may_have_begun=is_resumed and step is left[0]):
                    return notices.add(self._notes, waiting)
                is_ours = await self._runtime.database(runs.save_progress, self._run)
                is_over = self._line.gone.done() or time.monotonic() >= self._line.deadline
                if not is_ours or (is_over and step is not left[-1]):
                    return notices.add(self._notes, respond.still_running(self._call, self._run))
            step = None
            return await self._end(self._output(), Outcome.OK)
        except Failed as failed:
            return await self._fail(failed, step)

    async def _open_step(self) -> OpenStep | None:
        await self._runtime.recorder.catch_up()
        return await self._runtime.database(runs.open_step, self._run)

    async def _fail(self, failed: Failed, step: SkillStep | None) -> Json:
        open_step = await self._open_step()
        if step and open_step and open_step.progress is not Progress.OK:
            open_step = None  # The failure itself tells of that step.
        text = _('%(skill)s failed at step "%(step)s" (%(tool)s).') if step else _("%(skill)s failed.")
        text %= {"skill": self._tool.exposed_name, "step": step and step.id, "tool": step and step.label}
        failure = respond.error(Kind.TOOL, f"{text} {done_so_far(self._run, open_step)}\n{failed.why}")
        return await self._end(failure["result"], failed.outcome, step)

    async def _take(self, step: SkillStep, *, may_have_begun: bool) -> Json | None:
        """Take one step. Return the caller's answer if the step is not over."""
        run = self._run
        if may_have_begun and not run.ticket and (started := await self._runtime.database(runs.open_step, run)):
            run.ticket = started.ticket_id
            if not run.ticket:
                raise Failed(_("It was sent to its server, and its outcome is unknown."), Outcome.UNKNOWN)
        answer = await self._path(self._runtime, self._call_for(step), self._line)
        meta = answer.get("result", {}).get("_meta", {})
        if meta.get(respond.UNKNOWN_KEY):
            raise Failed(_("It was sent to its server, and its outcome is unknown."), Outcome.UNKNOWN)
        if ticket := respond.find_ticket(answer):
            await self._wait_for(ticket)
            text = _('This is step "%(step)s" of %(skill)s, which goes on from here.')
            return with_text(answer, f"{text % {'step': step.id, 'skill': self._tool.exposed_name}} {done_so_far(run)}")
        if kept_back := meta.get(withheld_results.WITHHELD_KEY):
            if "ticket" not in kept_back:
                raise Failed(respond.text_of(answer))
            await self._wait_for(kept_back["ticket"])
            text = _("%(skill)s stops here for now.") % {"skill": self._tool.exposed_name}
            paused = notices.add_texts(answer["result"], {OUTCOME_KEY: Progress.RUNNING.value}) | {"isError": True}
            return with_text({"result": paused}, f"{text} {done_so_far(run, await self._open_step())}")
        if "error" in answer or answer["result"].get("isError"):
            is_refused = respond.REFUSAL_KEY in meta
            if is_refused and not self._callers_line.is_listening:
                return answer  # It has not run, and the caller may come back to it.
            raise Failed(respond.text_of(answer), Outcome.REFUSED if is_refused else Outcome.ERROR)
        if len(run.sealed) + len(msgspec.json.encode(answer)) > LARGEST_JOURNAL:
            raise Failed(
                _("It ran, but the results are over the limit of %(size)d MiB.") % {"size": LARGEST_JOURNAL >> 20}
            )
        self._journal.steps[step.id], run.ticket = answer["result"], ""
        return None

    async def _wait_for(self, ticket_id: str) -> None:
        self._run.ticket = ticket_id
        await self._runtime.database(runs.save_progress, self._run)

    def _call_for(self, step: SkillStep) -> Call:
        run = self._run
        within = {"skill": self._tool.name, "run": run.pk, "step": step.id, "run_digest": run.digest}
        origin = self._call.origin | within | {"trace_id": run.record["trace_id"]}
        if run.ticket:
            return Call(self._call.caller, Kind.TOOL, CONTINUE, {"ticket": run.ticket}, origin)
        assert step.tool
        try:
            arguments = arguments_of(step.arguments, self._journal.known)
        except ValueError as error:
            raise Failed(str(error)) from None
        step_call = Call(self._call.caller, Kind.TOOL, step.tool.exposed_name, arguments, origin)
        step_call.run_when_approved = self._call.run_when_approved
        return step_call

    def _output(self) -> Json:
        if not self._skill.output:
            result: Json = {"content": self._journal.steps[self._skill.steps[-1].id].get("content", [])}
            self._journal.output = respond.text_of({"result": result})
            return result
        try:
            output = self._journal.output = evaluate(self._skill.output, self._journal.known)
        except ValueError as error:
            raise Failed(str(error)) from None
        if output is None:
            raise Failed(_("Its output, %(output)s, found nothing.") % {"output": self._skill.output})
        return {
            "content": [
                {"type": "text", "text": output if isinstance(output, str) else msgspec.json.encode(output).decode()}
            ]
        }

    async def _end(self, result: Json, outcome: Outcome, step: SkillStep | None = None) -> Json:
        run, steps = self._run, self._journal.steps.values()
        guarded = guard({"result": result}, self._tool, NO_SECRETS)
        guarded.whole.notes |= {RUN_KEY: run.pk} | ({STEP_KEY: step.id} if step else {})
        if any(MASKED_KEY in each.get("_meta", ()) for each in steps):
            guarded.whole.notes[MASKED_KEY] = True
        limit = result_pages.get_page_limit(Kind.TOOL, self._tool, run.record.get("host"))
        self._journal.pages = result_pages.to_stored(result_pages.split(guarded.whole, limit))
        with_inputs = replace(self._call, arguments=self._journal.inputs)
        summary = events.summary(self._runtime.watcher.snapshot, guarded.masked, with_inputs, self._tool, run.record)
        closing = {"outcome": outcome, "summary": summary} | ({"step": step.id} if step else {})
        await self._runtime.recorder.catch_up()  # So that the log has its steps before its end.
        await self._runtime.database(partial(runs.end, run, closing, is_told=self._callers_line.is_listening))
        run.is_done = True
        return _present(self._call, self._tool, run, PagePosition(run.pk), self._notes)
