"""Tells a caller how far a skill has come, when it has not simply finished."""

from django.utils.translation import gettext as _

from mcpcenter.actions.calls.skill_runs import OpenStep
from mcpcenter.calls.pipeline import notices
from mcpcenter.models import Run
from mcpcenter.policy.snapshot import Tool
from mcpcenter.policy.types import Json, ReportedOutcome


def get_progress(run: Run, tool: Tool | None, step_progress: ReportedOutcome | None) -> ReportedOutcome:
    """Return how far a run has come, given how far its open step has."""
    if step_progress in (ReportedOutcome.UNKNOWN, ReportedOutcome.ERROR):
        return step_progress
    if run.is_done:
        pages = run.journal.pages  # A run that an earlier version abandoned has none.
        return ReportedOutcome.OK if pages and not pages[0]["result"].get("isError") else ReportedOutcome.ERROR
    if step_progress is ReportedOutcome.RUNNING:
        return step_progress
    if tool is None or tool.skill is None or tool.skill.fingerprint != run.fingerprint:
        return ReportedOutcome.ERROR  # It can never go on.
    steps_done = len(run.journal.steps)
    if step_progress is ReportedOutcome.OK:
        steps_done += 1
    return ReportedOutcome.OK if steps_done == len(tool.skill.steps) else ReportedOutcome.RUNNING


def describe_done_steps(run: Run, open_step: OpenStep | None = None) -> str:
    """Say which steps were done, counting one that has run although the run has not taken in its result."""
    done = list(run.journal.steps)
    if open_step and open_step.progress is ReportedOutcome.OK:
        done.append(open_step.id)
    if done:
        text = _("These steps were done, and are not undone: %(steps)s.") % {"steps": ", ".join(done)}
    else:
        text = _("No earlier step was done.")
    if open_step is None or open_step.progress in (None, ReportedOutcome.OK):
        return text
    about_open_step = {
        ReportedOutcome.ERROR: _('Step "%(step)s" has run, and ended with an error.'),
        ReportedOutcome.UNKNOWN: _('Step "%(step)s" was sent to its server, and its outcome is unknown.'),
        ReportedOutcome.RUNNING: _('Step "%(step)s" is still running.'),
    }[open_step.progress]
    return f"{text} {about_open_step % {'step': open_step.id}}"


def append_text(answer: Json, text: str) -> Json:
    """Return a result with one more text at its end. An error stays as it is."""
    if "error" in answer:
        return answer
    return {"result": notices.add_texts(answer["result"], {}, after=[text])}
