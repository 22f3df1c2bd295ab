"""Answers for a call that has reached its server, when its result cannot be handed out. It never says "refused"."""

from django.utils.translation import gettext as _

from mcpcenter.calls.call import Call
from mcpcenter.calls.pipeline import respond
from mcpcenter.calls.pipeline.notices import OUTCOME_KEY
from mcpcenter.calls.pipeline.result_pages import PagePosition
from mcpcenter.policy.decision import Reason, ReasonCode
from mcpcenter.policy.listing.tool_lists import CONTINUE_TOOL
from mcpcenter.policy.snapshot import Tool
from mcpcenter.policy.types import Grade, Json, ReportedOutcome
from mcpcenter.queries.messages.decisions import format_reason

WITHHELD_KEY = "mcpcenter/withheld"


def build_answer(
    call: Call, tool: Tool | None, name: str, progress: ReportedOutcome, reason: Reason, ticket_id: str = ""
) -> Json:
    """Say what became of the call, and why there is no result. Give the ticket if the result may yet be collected."""
    status = {
        ReportedOutcome.OK: _("%(tool)s has run and succeeded."),
        ReportedOutcome.ERROR: _("%(tool)s has run, and ended with an error."),
        ReportedOutcome.UNKNOWN: _(
            "%(tool)s was sent to its server, and its outcome is unknown. Check before you ask for it again."
        ),
        ReportedOutcome.RUNNING: _("%(tool)s has started and has not finished. Do not start it again."),
    }[progress]
    lines = [status % {"tool": name}]
    if progress is ReportedOutcome.OK and not (tool and tool.grade is Grade.LOW):
        lines.append(_("Do not run it again."))
    lines.append(_("Its result is withheld: %(why)s") % {"why": _explain(reason)})
    details = {"reason": reason.code.value}
    if ticket_id:
        text = _('If that changes in time, center_continue with {"ticket": "%(ticket)s"} goes on from here.')
        lines.append(text % {"ticket": ticket_id})
        details["ticket"] = ticket_id
    answer = respond.error(call.kind, "\n".join(lines), {OUTCOME_KEY: progress.value, WITHHELD_KEY: details})
    # Clients accept a result without the promised structure only if it is an error.
    owes_structure = tool is not None and tool.lists_output_schema and call.name != CONTINUE_TOOL
    if "result" in answer and progress is ReportedOutcome.OK and not owes_structure:
        del answer["result"]["isError"]
    return answer


def mark_if_later_page(answer: Json, position: PagePosition) -> Json:
    """Mark the answer for a later page that cannot be had as an error, or it would pass for the last page."""
    if position == PagePosition(position.ticket_id) or "result" not in answer:
        return answer
    return {"result": answer["result"] | {"isError": True}}


def _explain(reason: Reason) -> str:
    code = ReasonCode(reason.details["cause"]) if reason.code is ReasonCode.STEP_REFUSED else reason.code
    if code is ReasonCode.NO_SUCH_TOOL:
        return _("The tool has been removed.")
    if code is ReasonCode.LOG_UNAVAILABLE:
        return _("The center's database cannot be reached. Try again shortly.")
    return format_reason(code, reason.details)
