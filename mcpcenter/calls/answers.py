"""What the center itself says to a caller."""

import re
from collections.abc import Mapping
from typing import Any

import msgspec
from django.utils.translation import gettext as _
from mcp.shared.exceptions import MCPError
from mcp_types import INTERNAL_ERROR, INVALID_PARAMS

from mcpcenter.calls.call import Call
from mcpcenter.models import Run, Ticket
from mcpcenter.policy import paging
from mcpcenter.policy.decision import Code, Reason
from mcpcenter.policy.words import Json, Kind
from mcpcenter.queries.wording import credentials_link, failure_text, held_text, reason_text
from mcpcenter.upstream.failure import Cause, Failure

TICKET = re.compile(r"(?P<id>[0-9a-f]{16})(?:-(?P<page>[1-9][0-9]{0,6}))?")
TICKET_KEY = "mcpcenter/ticket"
REFUSAL_KEY = "mcpcenter/refusal"
UNKNOWN_KEY = "mcpcenter/unknown"


def unwrap(answer: Json) -> Json:
    """An answer holds either a `result` or an `error`, as on the wire."""
    if error := answer.get("error"):
        raise MCPError(error["code"], error["message"], error.get("data"))
    result: Json = answer["result"]
    return result


def ticket_of(answer: Json) -> str | None:
    match answer:
        case {"result": {"_meta": {"mcpcenter/ticket": str(ticket)}}} if TICKET.fullmatch(ticket):
            return ticket
    return None


def text_of(answer: Json) -> str:
    parts = answer.get("result", {}).get("content")
    texts = map(paging.text_of, parts) if isinstance(parts, list) else [answer.get("error", {}).get("message")]
    return "\n".join(filter(None, texts))


def trouble(kind: Kind, text: str, meta: Json | None = None, code: int = INTERNAL_ERROR) -> Json:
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
    return trouble(call.kind, text, {REFUSAL_KEY: reason.code.value} | told, INVALID_PARAMS)


def failed(kind: Kind, server: str, failure: Failure, *, is_own: bool = False) -> Json:
    if is_own and failure.is_expired_credential:
        text = _('Your credential for "%(server)s" has expired, and the call did not run. Renew it at %(link)s')
        return trouble(kind, text % {"server": server, "link": credentials_link()})
    parts = [
        _('The server "%(server)s" gave no answer.') % {"server": server},
        # What a process prints is for its owner, and may hold other members' data.
        _("Its process ended.") if failure.cause is Cause.EXITED else failure_text(failure.cause, failure.detail),
        _("The call may have run; check before you repeat it.") if failure.reached else _("The call did not run."),
    ]
    return trouble(kind, " ".join(parts))


def held(call: Call, ticket: Ticket) -> Json:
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


def running(call: Call, ticket: Ticket | Run) -> Json:
    text = _('%(tool)s is still running. Do not start it again: call center_continue with {"ticket": "%(ticket)s"}.')
    return _about_ticket(call, ticket, text % {"tool": ticket.record["name"], "ticket": ticket.id})


def unknown(call: Call, ticket: Ticket) -> Json:
    text = _("%(tool)s was sent to its server, and its outcome is unknown. Check before you ask for it again.")
    return _about_ticket(call, ticket, text % {"tool": ticket.record["name"]}, meta={UNKNOWN_KEY: True})


def _about_ticket(call: Call, ticket: Ticket | Run, *lines: str, meta: Mapping[str, Any] = {}) -> Json:
    opening = _("Ticket %(ticket)s:") % {"ticket": ticket.id}
    return trouble(call.kind, opening + " " + "\n".join(filter(None, lines)), {TICKET_KEY: ticket.id, **meta})


def for_kind(call: Call, ticket: Ticket, answer: Json) -> Json:
    """`center_continue` is a tool, so it gives a resource or a prompt as text."""
    if (
        call.kind is Kind.TOOL
        and ticket.record["type"] != Kind.TOOL
        and "content" not in answer.get("result", {"content": ()})
    ):
        return {"result": {"content": [{"type": "text", "text": msgspec.json.encode(answer["result"]).decode()}]}}
    return answer
