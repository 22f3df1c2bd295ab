"""Codes put into the reader's language."""

from collections.abc import Iterable, Mapping
from typing import Any

from django.conf import settings
from django.utils.translation import gettext_lazy as _

from mcpcenter.models import Approval
from mcpcenter.models.base import GRADES
from mcpcenter.policy.decision import Decision, ReasonCode
from mcpcenter.policy.review.cautions import Caution
from mcpcenter.policy.review.suggested_grades import GradeSuggestion, SuggestionReason
from mcpcenter.policy.rules.registry import get_violation_message
from mcpcenter.policy.types import Outcome, ToolState, Verdict
from mcpcenter.upstream.diagnosis_steps import DiagnosisStep
from mcpcenter.upstream.errors import ErrorCause

REASON_MESSAGES = {
    ReasonCode.GRANTED: _("It is granted."),
    ReasonCode.NEEDS_APPROVAL: _("It is graded %(grade)s, and needs approval."),
    ReasonCode.TOKEN_MISSING: _('No token was sent. Send one as "Authorization: Bearer TOKEN".'),
    ReasonCode.TOKEN_UNKNOWN: _("The token is not known here. Check that MCPCENTER_TOKEN is set where the host runs."),
    ReasonCode.TOKEN_EXPIRED: _("The token has expired. Make a new one in the console."),
    ReasonCode.TOKEN_REVOKED: _("The token was revoked. Make a new one in the console."),
    ReasonCode.TOKEN_NOT_FOR_HOSTS: _("Only a host token can call tools, and this is not one."),
    ReasonCode.MEMBER_INACTIVE: _("The token's member is deactivated, so the token is revoked."),
    ReasonCode.NO_SUCH_TOOL: _("Nothing of that name is offered here. List the tools again."),
    ReasonCode.UNREVIEWED: _("It has not been reviewed yet. The server's owner can grade it in the console."),
    ReasonCode.NOT_IN_ROLE: _('You are not a member of the role "%(role)s".'),
    ReasonCode.NOT_GRANTED: _("It is not granted to you here. An administrator can grant it to one of your roles."),
    ReasonCode.DENIED: _("The policy denies it to you."),
    ReasonCode.TOKEN_NARROWED: _("This token is narrowed to other roles, servers or tools."),
    ReasonCode.SERVER_STOPPED: _('An administrator has stopped the server "%(server)s".'),
    ReasonCode.MEMBER_STOPPED: _("An administrator has stopped all of your calls. Do not try again until they say so."),
    ReasonCode.CENTER_STOPPED: _("An administrator has stopped all calls here. Do not try again until they say so."),
    ReasonCode.RESTORED: _("The center was restored from a backup. Tokens are paused until an administrator confirms."),
    ReasonCode.SERVER_LOCAL: _('The server "%(server)s" runs on members\' own machines, not through this address.'),
    ReasonCode.NO_CREDENTIAL: _(
        'The server "%(server)s" needs your own credential. Add it at %(link)s and call again.'
    ),
    ReasonCode.TOKEN_PAUSED: _(
        "The token is paused, since you have not signed in for 30 days. Sign in to the console."
    ),
    ReasonCode.TOKEN_ELSEWHERE: _("The token was given for another address. Sign in again."),
    ReasonCode.STEP_REFUSED: _('Its step "%(step)s" (%(tool)s) would be refused. %(why)s'),
    ReasonCode.NOT_UNATTENDED: _("An unattended check may use only low tools that need no approval."),
    ReasonCode.SERVER_UNLOADABLE: _(
        'The server "%(server)s" is suspended, because its settings cannot be loaded. Tell its owner.'
    ),
    ReasonCode.SUSPENDED: _("Its definition has changed, and the server's owner must review it again."),
    ReasonCode.GONE: _('The server "%(server)s" no longer offers it.'),
    ReasonCode.BAD_SCHEMA: _("Its definition is invalid. The server's review page says why."),
    ReasonCode.BAD_ARGUMENTS: _("The arguments do not fit its schema: %(problems)s. Correct them and call again."),
    ReasonCode.HOLDS_A_MASK: _(
        "Its arguments hold a mask that stands for a hidden value, and writing it would destroy that value. "
        "Change only the parts that are not masked."
    ),
    ReasonCode.HOLDS_A_PAGE: _(
        "Its arguments hold the notice of one page of a longer result, and writing that page would destroy the rest. "
        "Read every page first, and leave the notices out."
    ),
    ReasonCode.RATE_LIMITED: _(
        "The limit of %(most)s calls in %(seconds)s s is reached. Try again in %(retry_after)s s."
    ),
    ReasonCode.OVER_BUDGET: _("Today's budget of %(most)s result tokens is used up. Try again in %(retry_after)s s."),
    ReasonCode.TOO_FEW_APPROVERS: _(
        "It needs %(needed)s approval(s), and only %(approvers)s other member(s) may approve it. "
        "Ask an administrator to name more approvers."
    ),
    ReasonCode.TOO_MANY_PENDING: _("You have %(most)s pending requests already. Wait for them, or withdraw some."),
    ReasonCode.NO_SUCH_TICKET: _("You have no ticket with that id."),
    ReasonCode.REJECTED: _("%(by)s rejected it. Their reason: %(why)s"),
    ReasonCode.EXPIRED: _("Its request expired before it was approved and run. Call the tool again to ask anew."),
    ReasonCode.WITHDRAWN: _("Its request was withdrawn."),
    ReasonCode.APPROVAL_OUTDATED: _(
        "The tool, its server or the policy changed after approval was asked. Call the tool again to ask anew."
    ),
    ReasonCode.RESULT_EXPIRED: _("It is no longer stored."),
    ReasonCode.GUARD_FAILED: _("The center could not check it for secrets. Tell an administrator."),
    ReasonCode.LOG_UNAVAILABLE: _("The audit log cannot be written, and no call runs unrecorded. Try again shortly."),
    ReasonCode.CALLER_BUSY: _('You have too many calls running on the server "%(server)s". Wait for some to end.'),
    ReasonCode.NO_SUCH_QUESTION: _("Its requestState is not valid here, or has expired. Make the call anew."),
    ReasonCode.ONLY_WITH_APPROVAL: _(
        "Each use of it needs approval, so it can be neither completed nor subscribed to."
    ),
    ReasonCode.SERVER_BUSY: _('The server "%(server)s" is at its limit of calls at once. Try again shortly.'),
}

VERDICT_LABELS = {Verdict.ALLOW: _("allowed"), Verdict.HOLD: _("held"), Verdict.DENY: _("refused")}

CAUTION_MESSAGES = {
    Caution.HIDDEN_CHARACTERS: _("It holds characters that people cannot see and a model reads: %(detail)s."),
    Caution.INSTRUCTIONS: _('It seems to give the model orders of its own: "%(detail)s".'),
    Caution.VAGUE: _("Its description is too short to choose it by. You can write a better one."),
    Caution.UNPINNED: _("The package %(detail)s has no fixed version, so its code can change without review."),
}

FAILURE_MESSAGES = {
    ErrorCause.MISSING_SECRET: _(
        "The secret %(detail)s is not stored yet, or its source is empty. An administrator can add it under Secrets."
    ),
    ErrorCause.NO_LENDER: _(
        "Its tools are listed in its owner's or an administrator's name. Add yours under My credentials."
    ),
    ErrorCause.NO_TOKEN: _("Its authorization server gave no token (%(detail)s). Check the token URL, or try again."),
    ErrorCause.NO_REGISTRATION: _(
        "The center could not register with its authorization server (%(detail)s). "
        "An administrator can give it a client id."
    ),
    ErrorCause.NO_COMMAND: _("Its command could not be started (%(detail)s). Install it, or give its full path."),
    ErrorCause.NO_SANDBOX: _(
        "No sandbox is available (%(detail)s), so it is not started. Install bubblewrap or, if you trust the server "
        "with all that the center can read, have an administrator set `sandbox: false` for it."
    ),
    ErrorCause.NO_FOLDER: _("Its folder %(detail)s does not exist. Make it, or take it from the server's folders."),
    ErrorCause.INSTALLING: _("Its package is still being installed. Try again in a few minutes."),
    ErrorCause.NOT_INSTALLED: _(
        "Its package could not be installed. Check the package's name, and the registry, proxy and CA settings in "
        "`env`. The installer's last output: %(detail)s"
    ),
    ErrorCause.NO_HOME: _(
        "Its files could not be prepared (%(detail)s). Check the data directory's disk and permissions."
    ),
    ErrorCause.OLD_PROCESS: _(
        "Its package has changed, and a call is still running on the old one. Try again shortly."
    ),
    ErrorCause.OLD_NODE: _("Node %(detail)s is too old for it. Install a current Node, and put it first on the PATH."),
    ErrorCause.EXITED: _("Its process ended. In a sandbox it sees only its named folders. Its last output: %(detail)s"),
    ErrorCause.FORBIDDEN_ADDRESS: _(
        "%(detail)s is a link-local or cloud metadata address, where the center never goes."
    ),
    ErrorCause.WRONG_TRANSPORT: _("This address speaks another transport. Set `transport: %(detail)s`."),
    ErrorCause.FULL: _("All of its %(detail)s sessions are busy. Try again shortly, or raise `max_sessions`."),
    ErrorCause.NOISE: _('It logs to stdout ("%(detail)s"), which can spoil its answers. Have it log to stderr.'),
    ErrorCause.BAD_SCHEMAS: _(
        "These tools have invalid definitions, and are not offered: %(detail)s. Its review page says why."
    ),
    ErrorCause.NO_SUCH_NAME: _("The name %(detail)s cannot be looked up. Check the URL and the center's DNS."),
    ErrorCause.UNREACHABLE: _("It cannot be reached (%(detail)s). Check that it is running, and its URL."),
    ErrorCause.TLS: _("TLS failed (%(detail)s). If a private CA signed its certificate, set `ca_file`."),
    ErrorCause.UNAUTHORIZED: _(
        "It refused the center's credential (HTTP %(detail)s). Its token may have expired: store a new one."
    ),
    ErrorCause.REDIRECTED: _("It redirects to %(detail)s, which is not followed. If that is right, make it the URL."),
    ErrorCause.HTTP_STATUS: _("It answered HTTP %(detail)s. Check the URL's path and the transport."),
    ErrorCause.SESSION_LOST: _("It keeps losing its session."),
    ErrorCause.DISCONNECTED: _("The connection broke (%(detail)s)."),
    ErrorCause.NO_HANDSHAKE: _("It did not complete the MCP handshake (%(detail)s)."),
    ErrorCause.UNREADABLE: _("Its answer is not valid MCP (%(detail)s)."),
    ErrorCause.TOO_LARGE: _("Its answer is over the limit of %(detail)s MiB."),
    ErrorCause.TOO_MANY: _("It is over the limit of %(detail)s."),
    ErrorCause.TIMEOUT: _("It did not answer within %(detail)s s."),
}

STEP_LABELS = {
    DiagnosisStep.SECRETS: _("secrets stored"),
    DiagnosisStep.COMMAND: _("command found"),
    DiagnosisStep.SANDBOX: _("sandbox"),
    DiagnosisStep.RUNTIME: _("runtime version"),
    DiagnosisStep.FILES: _("package and files"),
    DiagnosisStep.LOOKUP: _("name lookup"),
    DiagnosisStep.CONNECTION: _("connection"),
    DiagnosisStep.TLS: _("TLS"),
    DiagnosisStep.CREDENTIALS: _("credentials"),
    DiagnosisStep.TRANSPORT: _("transport"),
    DiagnosisStep.HANDSHAKE: _("handshake"),
    DiagnosisStep.LISTING: _("listing"),
    DiagnosisStep.OUTPUT: _("clean stdout"),
    DiagnosisStep.SCHEMAS: _("schemas"),
}

SUGGESTION_MESSAGES = {
    SuggestionReason.RUNS_CODE: _('It can run arbitrary commands or code ("%(word)s").'),
    SuggestionReason.NAME: _('Its name says "%(word)s".'),
    SuggestionReason.DESCRIPTION: _('Its description says "%(word)s".'),
    SuggestionReason.TAKES_SQL: _("It takes SQL, which may write."),
    SuggestionReason.HINT_DESTRUCTIVE: _("The server marks it as destructive."),
    SuggestionReason.HINT_WRITES: _("The server says that it writes."),
    SuggestionReason.HINT_READS: _("The server says that it only reads, and nothing says otherwise."),
    SuggestionReason.ONLY_READ: _("It can only be read."),
    SuggestionReason.UNCLEAR: _("Nothing says clearly what it does: read its description."),
}

OUTCOME_LABELS = {
    Outcome.OK: _("ok"),
    Outcome.ERROR: _("error"),
    Outcome.FAILED: _("failed"),
    Outcome.TIMEOUT: _("timed out"),
    Outcome.CANCELLED: _("cancelled"),
    Outcome.UNKNOWN: _("unknown"),
    Outcome.REFUSED: _("refused"),
    Outcome.HELD: _("held"),
}

TOOL_STATE_LABELS = {
    ToolState.EXPECTED: _("expected"),
    ToolState.UNREVIEWED: _("unreviewed"),
    ToolState.ACTIVE: _("active"),
    ToolState.REWORDED: _("reworded"),
    ToolState.SUSPENDED: _("suspended"),
    ToolState.GONE: _("gone"),
}


def get_credentials_url() -> str:
    return f"{settings.PUBLIC_URL}/credentials/"


def format_reason(code: str, details: Mapping[str, Any] | None = None) -> str:
    details = {"link": get_credentials_url(), **(details or {})}
    if "grade" in details:
        details["grade"] = dict(GRADES)[details["grade"]]
    if code == ReasonCode.STEP_REFUSED:
        details["why"] = format_reason(details["cause"], details)
    return (
        str(
            _(get_violation_message(details["fault"]))
            if code == ReasonCode.RULE_FAILED
            else REASON_MESSAGES[ReasonCode(code)]
        )
        % details
    )


def format_alert(condition: str, about: str) -> str:
    text = {
        "down": _("%(about)s does not answer"),
        "credential": _("The credential for %(about)s has expired"),
        "check": _("The check of %(about)s fails"),
        "failing": _("Under 99%% of the calls to %(about)s succeed"),
        "slow": _("The p95 of %(about)s is over its limit"),
        "refusals": _("Many calls are being refused"),
        "budget": _("The budget %(about)s is used up"),
        "tampering": _("The audit log failed its verification"),
    }[condition]
    return str(text) % {"about": about}


def format_hold_reason(record: Mapping[str, Any]) -> str:
    why = format_reason(record["reason"], record.get("details"))
    return str(_("Without approval, %(rule)s")) % {"rule": why} if "rule" in record else why


def format_approval_request(approval: Approval, who: str = "", what: str = "") -> str:
    text = {
        "call": _("%(who)s asks to call %(what)s"),
        "tool": _("%(who)s asks for the tool %(what)s for %(hours)s h"),
        "role": _("%(who)s asks for the role %(what)s for %(hours)s h"),
    }[approval.kind]
    return str(text) % {"who": who or approval.requester, "what": what or approval.name, "hours": approval.hours}


def format_decision(decision: Decision) -> str:
    return f"{VERDICT_LABELS[decision.verdict]}: {format_reason(decision.reason.code, decision.reason.details)}"


def format_cautions(cautions: Iterable[tuple[Caution, str]]) -> list[str]:
    return [str(CAUTION_MESSAGES[caution]) % {"detail": detail} for caution, detail in cautions]


def format_failure(cause: str, detail: str) -> str:
    return str(FAILURE_MESSAGES[ErrorCause(cause)]) % {"detail": detail or "-"}


def format_suggestion(suggestion: GradeSuggestion) -> str:
    return str(SUGGESTION_MESSAGES[suggestion.reason]) % {"word": suggestion.word}


def format_name_list(names: list[str], limit: int = 30) -> str:
    more = str(_(" and %(count)d more")) % {"count": len(names) - limit} if len(names) > limit else ""
    return ", ".join(names[:limit]) + more
