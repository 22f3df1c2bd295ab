"""What the center itself says to a caller."""

from collections.abc import Mapping
from typing import Any

from django.utils.translation import gettext as _
from mcp.shared.exceptions import MCPError
from mcp_types import INTERNAL_ERROR, INVALID_PARAMS

from mcpcenter.calls.call import Call
from mcpcenter.calls.pipeline.notices import OUTCOME_KEY, TICKET_KEY
from mcpcenter.calls.pipeline.result_pages import TICKET_PATTERN
from mcpcenter.models import Run, Ticket
from mcpcenter.policy import paging
from mcpcenter.policy.decision import Code, Reason
from mcpcenter.policy.words import Json, Kind, Progress
from mcpcenter.queries.wording import credentials_link, failure_text, held_text, reason_text
from mcpcenter.upstream.failure import Cause, Failure

REFUSAL_KEY = "mcpcenter/refusal"
UNKNOWN_KEY = "mcpcenter/unknown"


def unwrap(answer: Json) -> Json:
    """An answer holds either a `result` or an `error`, as on the wire."""
    if error := answer.get("error"):
        raise MCPError(error["code"], error["message"], error.get("data"))
    result: Json = answer["result"]
    return result


def find_ticket(answer: Json) -> str | None:
    match answer:
        case {"result": {"_meta": {"mcpcenter/ticket": str(ticket)}}} if TICKET_PATTERN.fullmatch(ticket):
            return ticket
    return None


def text_of(answer: Json) -> str:
    parts = answer.get("result", {}).get("content")
    texts = map(paging.text_of, parts) if isinstance(parts, list) else [answer.get("error", {}).get("message")]
    return "\n".join(filter(None, texts))


def error(kind: Kind, text: str, meta: Json | None = None, code: int = INTERNAL_ERROR) -> Json:
    """A model reads a tool's errors only when they are results. Other kinds have no such form."""
    if kind is not Kind.TOOL:
        return {"error": {"code": code, "message": text, "data": meta}}
    return {
        "result": {"content": [{"type": "text", "text": text}], "isError": True} | ({"_meta": meta} if meta else {})
    }


def refused(call: Call, reason: Reason, name: str | None = None) -> Json:
    why = reason_text(reason.code, reason.details)
    text = _("%(tool)s was refused: %(why)s") % {"tool": (name or call.name)[:200], "why": why}
    if reason.code in (Code.NO_SUCH_TOOL, Code.NO_SUCH_QUESTION):
        about = {"uri": call.name} if call.kind is Kind.RESOURCE else {"reason": reason.code.value}
        return {"error": {"code": INVALID_PARAMS, "message": text, "data": about}}
    told = {f"mcpcenter/{key}": reason.details[key] for key in ("retry_after", "step") if key in reason.details}
    return error(call.kind, text, {REFUSAL_KEY: reason.code.value} | told, INVALID_PARAMS)


def server_failed(kind: Kind, server: str, failure: Failure, *, is_own: bool = False) -> Json:
    """Say that a server gave no answer. `is_own` means that it refused the member's own credential."""
    if is_own:
        text = _('Your credential for "%(server)s" has expired, and the call did not run. Renew it at %(link)s')
        return error(kind, text % {"server": server, "link": credentials_link()})
    parts = [
        _('The server "%(server)s" gave no answer.') % {"server": server},
        # What a process prints is for its owner, and may hold other members' data.
        _("Its process ended.") if failure.cause is Cause.EXITED else failure_text(failure.cause, failure.detail),
        _("The call may have run; check before you repeat it.") if failure.reached else _("The call did not run."),
    ]
    return error(kind, " ".join(parts))


def awaiting_approval(call: Call, ticket: Ticket) -> Json:
    approval = ticket.approval
    earlier = {
        Ticket.State.DONE.value: _("An identical call has already run."),
        Ticket.State.UNKNOWN.value: _("An identical call was sent earlier, and its outcome is unknown."),
    }
    text = _("%(tool)s has not run. It waits for approval (%(given)d of %(needed)d given) at %(link)s") % {
        "tool": ticket.record["name"],
        "given": len(approval.approved_by),
        "needed": approval.needed,
        "link": approval.link,
    }
    next_step = _('Tell the user. Once it is approved, call center_continue with {"ticket": "%(ticket)s"} to run it.')
    if ticket.unattended:
        next_step = _(
            'Tell the user. It runs once approved: center_continue {"ticket": "%(ticket)s"} gives its result.'
        )
    if call.kind is not Kind.TOOL:
        next_step = _("Once it is approved, make the same request again.")
    why = held_text(ticket.record)
    return _about_ticket(call, ticket, text, why, earlier.get(approval.earlier, ""), next_step % {"ticket": ticket.id})


def still_running(call: Call, ticket: Ticket | Run) -> Json:
    text = _('%(tool)s is still running. Do not start it again: call center_continue with {"ticket": "%(ticket)s"}.')
    return _about_ticket(call, ticket, text % {"tool": ticket.record["name"], "ticket": ticket.id})


def outcome_unknown(call: Call, ticket: Ticket) -> Json:
    text = _("%(tool)s was sent to its server, and its outcome is unknown. Check before you ask for it again.")
    meta = {UNKNOWN_KEY: True, OUTCOME_KEY: Progress.UNKNOWN.value}
    return _about_ticket(call, ticket, text % {"tool": ticket.record["name"]}, meta=meta)


def _about_ticket(call: Call, ticket: Ticket | Run, *lines: str, meta: Mapping[str, Any] = {}) -> Json:
    opening = _("Ticket %(ticket)s:") % {"ticket": ticket.id}
    return error(call.kind, opening + " " + "\n".join(filter(None, lines)), {TICKET_KEY: ticket.id, **meta})
