"""Answering for a call that has reached its server, when its result cannot be handed out. It is never "refused"."""

from django.utils.translation import gettext as _

from mcpcenter.actions.stale import Stale
from mcpcenter.calls.call import Call, CallerRejected
from mcpcenter.calls.pipeline import events, respond
from mcpcenter.calls.pipeline.notices import OUTCOME_KEY
from mcpcenter.calls.pipeline.result_pages import PagePosition
from mcpcenter.calls.runtime.core import Runtime
from mcpcenter.policy.builtins import CONTINUE
from mcpcenter.policy.decision import UNAUTHENTICATED, Code, Reason
from mcpcenter.policy.snapshot import Tool
from mcpcenter.policy.words import Grade, Json, Progress
from mcpcenter.queries.snapshot import Snapshot
from mcpcenter.queries.wording import reason_text

WITHHELD_KEY = "mcpcenter/withheld"


def answer(call: Call, tool: Tool | None, name: str, progress: Progress, reason: Reason, ticket_id: str = "") -> Json:
    """Say what became of the call, and why there is no result. Give the ticket if the result may yet be collected."""
    happened = {
        Progress.OK: _("%(tool)s has run and succeeded."),
        Progress.ERROR: _("%(tool)s has run, and ended with an error."),
        Progress.UNKNOWN: _(
            "%(tool)s was sent to its server, and its outcome is unknown. Check before you ask for it again."
        ),
        Progress.RUNNING: _("%(tool)s has started and has not finished. Do not start it again."),
    }[progress]
    lines = [happened % {"tool": name}, _("Its result is withheld: %(why)s") % {"why": _why(reason)}]
    if progress is Progress.OK and not (tool and tool.grade is Grade.LOW):
        lines.insert(1, _("Do not run it again."))
    if ticket_id:
        text = _('If that changes in time, center_continue with {"ticket": "%(ticket)s"} goes on from here.')
        lines.append(text % {"ticket": ticket_id})
    about = {"reason": reason.code.value} | ({"ticket": ticket_id} if ticket_id else {})
    told = respond.error(call.kind, "\n".join(lines), {OUTCOME_KEY: progress.value, WITHHELD_KEY: about})
    # Clients accept a result without the promised structure only if it is an error.
    owes_structure = tool is not None and tool.lists_output_schema and call.name != CONTINUE
    if "result" in told and progress is Progress.OK and not owes_structure:
        del told["result"]["isError"]
    return told


def of_page(told: Json, position: PagePosition) -> Json:
    """Mark the answer for a later page that cannot be had as an error, or it would pass for the last page."""
    is_later_page = position != PagePosition(position.ticket_id)
    return {"result": told["result"] | {"isError": True}} if is_later_page and "result" in told else told


def _why(reason: Reason) -> str:
    code = Code(reason.details["cause"]) if reason.code is Code.STEP_REFUSED else reason.code
    own = {
        Code.NO_SUCH_TOOL: _("The tool has been removed."),
        Code.LOG_UNAVAILABLE: _("The center's database cannot be reached. Try again shortly."),
    }
    return own.get(code) or reason_text(code, reason.details)


async def note(runtime: Runtime, snapshot: Snapshot, call: Call, of_call: Json, ticket_id: str, reason: Reason) -> None:
    """Record that the policy keeps a result from its caller. Raises `Refusal` if the caller's token no longer holds."""
    if (await runtime.watcher.refresh()).version != snapshot.version:
        raise Stale
    about = {key: of_call[key] for key in ("name", "server", "tool")} | {"ticket": ticket_id or None}
    why = {"reason": reason.code, "details": reason.details}
    fields = events.caller_fields(snapshot, call.caller) | call.origin | about | why
    await runtime.refusals.record("call.withheld", fields)
    if reason.code in UNAUTHENTICATED:
        raise CallerRejected(reason)
