"""Telling a caller how far a skill has come."""

from dataclasses import replace

from django.utils.translation import gettext as _

from mcpcenter.actions import runs
from mcpcenter.actions.runs import OpenStep
from mcpcenter.calls.call import Call
from mcpcenter.calls.pipeline import notices, withheld_results
from mcpcenter.calls.pipeline.refuse import refuse
from mcpcenter.calls.runtime.core import Runtime
from mcpcenter.models import Run
from mcpcenter.policy.decision import Decision
from mcpcenter.policy.snapshot import Tool
from mcpcenter.policy.words import Json, Progress
from mcpcenter.queries.snapshot import Snapshot


async def turn_away(
    runtime: Runtime, snapshot: Snapshot, call: Call, tool: Tool | None, run: Run, decision: Decision
) -> Json:
    """Answer a caller who may no longer use the skill. It is a refusal only if none of its steps has run."""
    open_step = await runtime.database(runs.open_step, run)
    at_step = open_step.progress if open_step else None
    if not run.journal.steps and not at_step:
        answer = await refuse(runtime, snapshot, replace(call, name=run.record["name"]), tool, decision)
        return with_text(answer, done_so_far(run))
    await withheld_results.note(runtime, snapshot, call, run.record, run.pk, decision.reason)
    progress = _progress(run, tool, at_step)
    answer = withheld_results.answer(call, tool, run.record["name"], progress, decision.reason, run.pk if tool else "")
    return with_text(answer, done_so_far(run, open_step))


def _progress(run: Run, tool: Tool | None, at_step: Progress | None) -> Progress:
    """Return how far a run has come, given how far its open step has."""
    if at_step in (Progress.UNKNOWN, Progress.ERROR):
        return at_step
    if run.is_done:
        return Progress.ERROR if run.journal.pages[0]["result"].get("isError") else Progress.OK
    if at_step is Progress.RUNNING:
        return at_step
    if tool is None or tool.skill is None or tool.skill.fingerprint != run.fingerprint:
        return Progress.ERROR  # It can never go on.
    is_complete = len(run.journal.steps) + (at_step is Progress.OK) == len(tool.skill.steps)
    return Progress.OK if is_complete else Progress.RUNNING


def done_so_far(run: Run, open_step: OpenStep | None = None) -> str:
    """Say which steps were done, counting one that has run although the run has not taken in its result."""
    done = list(run.journal.steps)
    sentences = []
    if open_step and open_step.progress is Progress.OK:
        done.append(open_step.id)
    elif open_step and open_step.progress:
        text = {
            Progress.ERROR: _('Step "%(step)s" has run, and ended with an error.'),
            Progress.UNKNOWN: _('Step "%(step)s" was sent to its server, and its outcome is unknown.'),
            Progress.RUNNING: _('Step "%(step)s" is still running.'),
        }[open_step.progress]
        sentences.append(text % {"step": open_step.id})
    if done:
        return " ".join(
            [_("These steps were done, and are not undone: %(steps)s.") % {"steps": ", ".join(done)}, *sentences]
        )
    return " ".join([_("No earlier step was done."), *sentences])


def with_text(answer: Json, text: str) -> Json:
    """Return a result with one more text at its end."""
    if "error" in answer:
        return answer
    return {"result": notices.add_texts(answer["result"], {}, after=[text])}
