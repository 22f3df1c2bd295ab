"""Calling a skill. Each step takes the ordinary path as the caller, and what is done is never done again."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

import msgspec
from django.db import Error
from django.utils.translation import gettext as _

from mcpcenter.actions import runs
from mcpcenter.calls import answers, record
from mcpcenter.calls.admission import refuse
from mcpcenter.calls.call import Call, Line
from mcpcenter.calls.guards import MASKED_KEY, guard, with_page_notices
from mcpcenter.calls.runtime import Runtime
from mcpcenter.models import Run
from mcpcenter.models.skills import Journal
from mcpcenter.policy.builtins import CONTINUE
from mcpcenter.policy.decide import decide
from mcpcenter.policy.decision import Code, Reason, Request, denial
from mcpcenter.policy.masking import Masker
from mcpcenter.policy.skills import SKILLS, arguments_of, evaluate
from mcpcenter.policy.snapshot import SkillStep, Tool
from mcpcenter.policy.words import Grade, Json, Kind, Outcome, Verdict
from mcpcenter.queries.snapshot import Snapshot, facts

RUN_KEY, STEP_KEY = "mcpcenter/run", "mcpcenter/step"
LARGEST_JOURNAL = 16 << 20
POLL_SECONDS = 0.1
Path = Callable[[Runtime, Call, Line], Awaitable[Json]]


class Failed(Exception):
    def __init__(self, why: str, outcome: Outcome = Outcome.ERROR) -> None:
        self.why, self.outcome = why, outcome


async def begin(
    runtime: Runtime, snapshot: Snapshot, call: Call, tool: Tool, fields: Json, line: Line, path: Path
) -> Json:
    assert tool.skill
    new = Run(member_id=call.caller.member_id, fingerprint=tool.skill.fingerprint, lease=runtime.tenancy.lease.id)
    # A check never joins, and one that only reads is joined only once it has been left waiting.
    new.digest = new.pk if "check" in call.origin else fields["arguments_digest"]
    new.joinable = tool.grade is not Grade.LOW
    new.record_text = msgspec.json.encode(fields | {"run": new.pk}).decode()
    new.journal = Journal(tool.skill.defaults | call.arguments)
    run = await runtime.database(runs.begin, new, snapshot.version)
    if run is not new:
        return await resume(runtime, call, run.pk, 1, line, path)
    return await _Driver(runtime, call, tool, run, line, path).drive(is_resumed=False)


async def resume(runtime: Runtime, call: Call, run_id: str, page: int, line: Line, path: Path) -> Json:
    while True:
        snapshot = await runtime.watcher.refresh()
        run = await runtime.database(runs.load, run_id, call.caller.member_id)
        if run is None or call.server not in (None, SKILLS):
            return await refuse(runtime, snapshot, call, None, denial(Code.NO_SUCH_TICKET))
        call.origin["trace_id"] = run.record["trace_id"]
        tool = snapshot.find(Kind.TOOL, run.record["tool"], SKILLS)
        if (decision := decide(snapshot, Request(call.caller, tool), facts())).verdict is Verdict.DENY or not tool:
            refusal = await refuse(runtime, snapshot, replace(call, name=run.record["name"]), tool, decision)
            return _also(refusal, _done_so_far(run))
        if run.is_done:
            if page > len(run.journal.pages):
                return answers.refused(call, Reason(Code.NO_SUCH_TICKET))
            about = {key: run.record[key] for key in ("name", "server", "tool", "run")} | {"page": page}
            event = record.caller_fields(snapshot, call.caller) | call.origin | about
            await runtime.database(runs.collect, run, event, snapshot.version)
            return run.journal.pages[page - 1]
        if claimed := await runtime.database(runs.claim, run, runtime.tenancy.lease.id):
            return await _Driver(runtime, call, tool, claimed, line, path).drive(is_resumed=True)
        if line.gone.done() or time.monotonic() >= line.deadline:
            return answers.running(call, run)
        await asyncio.sleep(POLL_SECONDS)


def _done_so_far(run: Run) -> str:
    if run.journal.steps:
        return _("These steps were done, and are not undone: %(steps)s.") % {"steps": ", ".join(run.journal.steps)}
    return _("No earlier step was done.")


def _also(answer: Json, text: str) -> Json:
    if "error" in answer:
        return answer
    return {"result": answer["result"] | {"content": [*answer["result"]["content"], {"type": "text", "text": text}]}}


class _Driver:
    """Takes a claimed run on for as long as its caller waits."""

    def __init__(self, runtime: Runtime, call: Call, tool: Tool, run: Run, line: Line, path: Path) -> None:
        assert tool.skill
        self._runtime, self._call, self._tool, self._run, self._path = runtime, call, tool, run, path
        self._skill, self._journal, self._line = tool.skill, run.journal, line.without_host()

    async def drive(self, *, is_resumed: bool) -> Json:
        try:
            return await self._take_steps(is_resumed)
        finally:
            await asyncio.shield(self._runtime.start(self._let_go()))

    async def _let_go(self) -> None:
        ours = Run.objects.filter(pk=self._run.pk, lease=self._run.lease)
        while not self._run.is_done:
            try:
                await self._runtime.database(runs.let_go, ours)
                return
            except Error:
                await asyncio.sleep(1)

    async def _take_steps(self, is_resumed: bool) -> Json:
        left = self._skill.steps[len(self._journal.steps) :]
        step = None
        try:
            if self._skill.fingerprint != self._run.fingerprint:
                raise Failed(_("The skill was edited meanwhile."))
            for step in left:
                if waiting := await self._take(step, may_have_begun=is_resumed and step is left[0]):
                    return waiting
                is_ours = await self._runtime.database(runs.keep, self._run)
                is_over = self._line.gone.done() or time.monotonic() >= self._line.deadline
                if not is_ours or (is_over and step is not left[-1]):
                    return answers.running(self._call, self._run)
            step = None
            return await self._end(self._output(), Outcome.OK)
        except Failed as failed:
            text = _('%(skill)s failed at step "%(step)s" (%(tool)s).') if step else _("%(skill)s failed.")
            text %= {"skill": self._tool.exposed_name, "step": step and step.id, "tool": step and step.label}
            failure = answers.trouble(Kind.TOOL, f"{text} {_done_so_far(self._run)}\n{failed.why}")
            return await self._end(failure["result"], failed.outcome, step)

    async def _take(self, step: SkillStep, *, may_have_begun: bool) -> Json | None:
        """The caller's answer, if the step is not over."""
        run = self._run
        if may_have_begun and not run.ticket and (started := await self._runtime.database(runs.start_of, run, step.id)):
            run.ticket = started.get("ticket", "")
            if not run.ticket:
                raise Failed(_("It was sent to its server, and its outcome is unknown."), Outcome.UNKNOWN)
        answer = await self._path(self._runtime, self._call_for(step), self._line)
        if ticket := answers.ticket_of(answer):
            if answer["result"]["_meta"].get(answers.UNKNOWN_KEY):
                raise Failed(_("It was sent to its server, and its outcome is unknown."), Outcome.UNKNOWN)
            run.ticket = ticket
            await self._runtime.database(runs.keep, run)
            text = _('This is step "%(step)s" of %(skill)s, which goes on from here.')
            return _also(answer, f"{text % {'step': step.id, 'skill': self._tool.exposed_name}} {_done_so_far(run)}")
        if "error" in answer or answer["result"].get("isError"):
            is_refused = answers.REFUSAL_KEY in answer.get("result", {}).get("_meta", {})
            if is_refused and self._line.gone.done():
                return answer  # It has not run, and the caller may come back to it.
            raise Failed(answers.text_of(answer), Outcome.REFUSED if is_refused else Outcome.ERROR)
        if len(run.sealed) + len(msgspec.json.encode(answer)) > LARGEST_JOURNAL:
            raise Failed(
                _("It ran, but the results are over the limit of %(size)d MiB.") % {"size": LARGEST_JOURNAL >> 20}
            )
        self._journal.steps[step.id], run.ticket = answer["result"], ""
        return None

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
        return Call(self._call.caller, Kind.TOOL, step.tool.exposed_name, arguments, origin)

    def _output(self) -> Json:
        if not self._skill.output:
            result: Json = {"content": self._journal.steps[self._skill.steps[-1].id].get("content", [])}
            self._journal.output = answers.text_of({"result": result})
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
        result["_meta"] = {RUN_KEY: run.pk} | ({STEP_KEY: step.id} if step else {})
        was_masked = any(MASKED_KEY in each.get("_meta", ()) for each in steps)
        guarded = guard({"result": result}, self._tool, Masker(), was_masked=was_masked)
        self._journal.pages = with_page_notices(guarded, run.pk) if guarded.pages else [guarded.answer]
        closing = {"outcome": outcome, "summary": record.summary(self._runtime.watcher.snapshot, guarded.masked)}
        closing |= {"step": step.id} if step else {}
        await self._runtime.recorder.catch_up()  # So that the log has its steps before its end.
        await self._runtime.database(partial(runs.end, run, closing, is_told=not self._line.gone.done()))
        run.is_done = True
        return self._journal.pages[0]
