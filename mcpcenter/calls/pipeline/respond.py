"""Words the center's own answers to a caller: refused, failed, waiting for approval, still running or unknown."""

from django.utils.translation import gettext as _
from mcp_types import INTERNAL_ERROR, INVALID_PARAMS

from mcpcenter.calls.call import MAX_NAME_LENGTH, Call
from mcpcenter.calls.pipeline.notices import OUTCOME_KEY, TICKET_KEY
from mcpcenter.calls.pipeline.result_pages import TICKET_PATTERN
from mcpcenter.models import Ticket
from mcpcenter.models.deferred_calls import DeferredCall
from mcpcenter.policy.decision import Reason, ReasonCode
from mcpcenter.policy.types import Json, ReportedOutcome, ToolKind
from mcpcenter.queries.messages.decisions import format_hold_reason, format_reason, get_credentials_url
from mcpcenter.queries.messages.server_errors import format_failure
from mcpcenter.upstream.errors import ErrorCause, UpstreamError

REFUSAL_KEY = "mcpcenter/refusal"
UNKNOWN_KEY = "mcpcenter/unknown"


def find_ticket(answer: Json) -> str | None:
    """Return the ticket with which an answer tells its caller to continue, if it has one."""
    match answer:
        case {"result": {"_meta": {"mcpcenter/ticket": str(ticket)}}} if TICKET_PATTERN.fullmatch(ticket):
            return ticket
    return None


def error(kind: ToolKind, text: str, meta: Json | None = None, code: int = INTERNAL_ERROR) -> Json:
    """Return an error. For a tool it is a result with `isError`, since a model reads no other kind of error."""
    if kind is not ToolKind.TOOL:
        return {"error": {"code": code, "message": text, "data": meta}}
    result: Json = {"content": [{"type": "text", "text": text}], "isError": True}
    if meta:
        result["_meta"] = meta
    return {"result": result}


def refused(call: Call, reason: Reason, name: str | None = None) -> Json:
    """Say that a call was refused, and why. Give `name` if the tool is not the one that this request names."""
    why = format_reason(reason.code, reason.details)
    text = _("%(tool)s was refused: %(why)s") % {"tool": (name or call.name)[:MAX_NAME_LENGTH], "why": why}
    if reason.code in (ReasonCode.NO_SUCH_TOOL, ReasonCode.NO_SUCH_QUESTION):
        data = {"uri": call.name} if call.kind is ToolKind.RESOURCE else {"reason": reason.code.value}
        return {"error": {"code": INVALID_PARAMS, "message": text, "data": data}}
    details = {f"mcpcenter/{key}": reason.details[key] for key in ("retry_after", "step") if key in reason.details}
    return error(call.kind, text, {REFUSAL_KEY: reason.code.value} | details, INVALID_PARAMS)


def credential_expired(kind: ToolKind, server: str) -> Json:
    """Say that a server refused the member's own credential, and where to renew it."""
    text = _('Your credential for "%(server)s" has expired, and the call did not run. Renew it at %(link)s')
    return error(kind, text % {"server": server, "link": get_credentials_url()})


def server_failed(kind: ToolKind, server: str, failure: UpstreamError) -> Json:
    """Say that a server gave no answer, and whether the call may have run."""
    sentences = [
        _('The server "%(server)s" gave no answer.') % {"server": server},
        # What a process prints is for its owner, and may hold other members' data.
        _("Its process ended.")
        if failure.cause is ErrorCause.EXITED
        else format_failure(failure.cause, failure.detail),
        _("The call may have run; check before you repeat it.") if failure.may_have_run else _("The call did not run."),
    ]
    return error(kind, " ".join(sentences))


def awaiting_approval(call: Call, ticket: Ticket) -> Json:
    """Say that a call waits for approval, where it can be approved, and how to go on then."""
    approval = ticket.approval
    status = _("%(tool)s has not run. It waits for approval (%(given)d of %(needed)d given) at %(link)s") % {
        "tool": ticket.call.name,
        "given": len(approval.approved_by),
        "needed": approval.needed,
        "link": approval.link,
    }
    earlier_call = {
        Ticket.State.DONE.value: _("An identical call has already run."),
        Ticket.State.UNKNOWN.value: _("An identical call was sent earlier, and its outcome is unknown."),
    }.get(approval.earlier, "")
    lines = [status, format_hold_reason(ticket.record), earlier_call, _explain_next_step(call, ticket)]
    return _with_ticket(call, ticket, "\n".join(filter(None, lines)))


def _explain_next_step(call: Call, ticket: Ticket) -> str:
    if call.kind is not ToolKind.TOOL:
        return _("Once it is approved, make the same request again.")
    if ticket.unattended:
        text = _('Tell the user. It runs once approved: center_continue {"ticket": "%(ticket)s"} gives its result.')
    else:
        text = _('Tell the user. Once it is approved, call center_continue with {"ticket": "%(ticket)s"} to run it.')
    return text % {"ticket": ticket.id}


def still_running(call: Call, deferred: DeferredCall) -> Json:
    """Say that a call or a skill has not finished, and how to go on waiting for it."""
    text = _('%(tool)s is still running. Do not start it again: call center_continue with {"ticket": "%(ticket)s"}.')
    return _with_ticket(call, deferred, text % {"tool": deferred.call.name, "ticket": deferred.pk})


def outcome_unknown(call: Call, ticket: Ticket) -> Json:
    """Say that a call was sent, and that nobody knows whether it ran."""
    text = _("%(tool)s was sent to its server, and its outcome is unknown. Check before you ask for it again.")
    meta = {UNKNOWN_KEY: True, OUTCOME_KEY: ReportedOutcome.UNKNOWN.value}
    return _with_ticket(call, ticket, text % {"tool": ticket.call.name}, meta)


def _with_ticket(call: Call, deferred: DeferredCall, text: str, meta: Json | None = None) -> Json:
    opening = _("Ticket %(ticket)s:") % {"ticket": deferred.pk}
    return error(call.kind, f"{opening} {text}", {TICKET_KEY: deferred.pk} | (meta or {}))
