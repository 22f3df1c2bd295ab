"""Codes put into the reader's language."""

from collections.abc import Iterable, Mapping
from typing import Any

from django.conf import settings
from django.utils.translation import gettext_lazy as _

from mcpcenter.models import Approval
from mcpcenter.models.base import GRADES
from mcpcenter.policy.cautions import Caution
from mcpcenter.policy.decision import Code, Decision
from mcpcenter.policy.rules.faults import Fault
from mcpcenter.policy.suggest import Ground, Suggestion
from mcpcenter.policy.words import Outcome, ToolState, Verdict
from mcpcenter.upstream.failure import Cause
from mcpcenter.upstream.steps import Step

REASONS = {
    Code.GRANTED: _("It is granted."),
    Code.NEEDS_APPROVAL: _("It is graded %(grade)s, and needs approval."),
    Code.TOKEN_MISSING: _('No token was sent. Send one as "Authorization: Bearer TOKEN".'),
    Code.TOKEN_UNKNOWN: _("The token is not known here. Check that MCPCENTER_TOKEN is set where the host runs."),
    Code.TOKEN_EXPIRED: _("The token has expired. Make a new one in the console."),
    Code.TOKEN_REVOKED: _("The token was revoked. Make a new one in the console."),
    Code.TOKEN_NOT_FOR_HOSTS: _("Only a host token can call tools, and this is not one."),
    Code.MEMBER_INACTIVE: _("The token's member is deactivated, so the token is revoked."),
    Code.NO_SUCH_TOOL: _("Nothing of that name is offered here. List the tools again."),
    Code.UNREVIEWED: _("It has not been reviewed yet. The server's owner can grade it in the console."),
    Code.NOT_IN_ROLE: _('You are not a member of the role "%(role)s".'),
    Code.NOT_GRANTED: _("It is not granted to you here. An administrator can grant it to one of your roles."),
    Code.DENIED: _("The policy denies it to you."),
    Code.TOKEN_NARROWED: _("This token is narrowed to other roles, servers or tools."),
    Code.SERVER_STOPPED: _('An administrator has stopped the server "%(server)s".'),
    Code.MEMBER_STOPPED: _("An administrator has stopped all of your calls. Do not try again until they say so."),
    Code.CENTER_STOPPED: _("An administrator has stopped all calls here. Do not try again until they say so."),
    Code.RESTORED: _("The center was restored from a backup. Tokens are paused until an administrator confirms."),
    Code.SERVER_LOCAL: _('The server "%(server)s" runs on members\' own machines, not through this address.'),
    Code.NO_CREDENTIAL: _('The server "%(server)s" needs your own credential. Add it at %(link)s and call again.'),
    Code.TOKEN_PAUSED: _("The token is paused, since you have not signed in for 30 days. Sign in to the console."),
    Code.TOKEN_ELSEWHERE: _("The token was given for another address. Sign in again."),
    Code.STEP_REFUSED: _('Its step "%(step)s" (%(tool)s) would be refused. %(why)s'),
    Code.NOT_UNATTENDED: _("An unattended check may use only low tools that need no approval."),
    Code.SERVER_UNLOADABLE: _(
        'The server "%(server)s" is suspended, because its settings cannot be loaded. Tell its owner.'
    ),
    Code.SUSPENDED: _("Its definition has changed, and the server's owner must review it again."),
    Code.GONE: _('The server "%(server)s" no longer offers it.'),
    Code.BAD_SCHEMA: _("Its definition is invalid. The server's review page says why."),
    Code.BAD_ARGUMENTS: _("The arguments do not fit its schema: %(problems)s. Correct them and call again."),
    Code.HOLDS_A_MASK: _(
        "Its arguments hold a mask that stands for a hidden value, and writing it would destroy that value. "
        "Change only the parts that are not masked."
    ),
    Code.HOLDS_A_PAGE: _(
        "Its arguments hold the notice of one page of a longer result, and writing that page would destroy the rest. "
        "Read every page first, and leave the notices out."
    ),
    Code.RATE_LIMITED: _("The limit of %(most)s calls in %(seconds)s s is reached. Try again in %(retry_after)s s."),
    Code.OVER_BUDGET: _("Today's budget of %(most)s result tokens is used up. Try again in %(retry_after)s s."),
    Code.TOO_FEW_APPROVERS: _(
        "It needs %(needed)s approval(s), and only %(approvers)s other member(s) may approve it. "
        "Ask an administrator to name more approvers."
    ),
    Code.TOO_MANY_PENDING: _("You have %(most)s pending requests already. Wait for them, or withdraw some."),
    Code.NO_SUCH_TICKET: _("You have no ticket with that id."),
    Code.REJECTED: _("%(by)s rejected it. Their reason: %(why)s"),
    Code.EXPIRED: _("Its request expired before it was approved and run. Call the tool again to ask anew."),
    Code.WITHDRAWN: _("Its request was withdrawn."),
    Code.APPROVAL_OUTDATED: _(
        "The tool, its server or the policy changed after approval was asked. Call the tool again to ask anew."
    ),
    Code.RESULT_EXPIRED: _("It is no longer stored."),
    Code.GUARD_FAILED: _("The center could not check it for secrets. Tell an administrator."),
    Code.LOG_UNAVAILABLE: _("The audit log cannot be written, and no call runs unrecorded. Try again shortly."),
    Code.CALLER_BUSY: _('You have too many calls running on the server "%(server)s". Wait for some to end.'),
    Code.NO_SUCH_QUESTION: _("Its requestState is not valid here, or has expired. Make the call anew."),
    Code.ONLY_WITH_APPROVAL: _("Each use of it needs approval, so it can be neither completed nor subscribed to."),
    Code.SERVER_BUSY: _('The server "%(server)s" is at its limit of calls at once. Try again shortly.'),
}

FAULTS = {
    Fault.ABSENT: _('"%(argument)s" must be given.'),
    Fault.WRONG_TYPE: _('"%(argument)s" is not of the type that its rule checks.'),
    Fault.OVERSIZED: _('"%(argument)s" is too large for its rule to check.'),
    Fault.TWIN_KEY: _('The key "%(detail)s" must be given in that spelling alone.'),
    Fault.OUTSIDE: _('"%(argument)s" must be a path within %(detail)s.'),
    Fault.NOT_A_URL: _('"%(argument)s" must be a plain http:// or https:// URL, with no user name and an ASCII host.'),
    Fault.WRONG_HOST: _('"%(argument)s" must be a URL on %(detail)s.'),
    Fault.NOT_LISTED: _('"%(argument)s" must be one of: %(detail)s.'),
    Fault.LISTED: _('"%(argument)s" must be none of: %(detail)s.'),
    Fault.NO_MATCH: _('"%(argument)s" must match %(detail)s as a whole.'),
    Fault.MATCH: _('"%(argument)s" must not match %(detail)s.'),
    Fault.TOO_LOW: _('"%(argument)s" must be at least %(detail)s.'),
    Fault.TOO_HIGH: _('"%(argument)s" must be at most %(detail)s.'),
    Fault.SQL_UNREADABLE: _('"%(argument)s" must only read, and it cannot be parsed as %(detail)s SQL.'),
    Fault.SQL_SEVERAL: _('"%(argument)s" must be exactly one statement.'),
    Fault.SQL_WRITES: _('"%(argument)s" must only read, and this statement is a %(detail)s.'),
    Fault.SQL_CLAUSE: _('"%(argument)s" must only read, and may not use %(detail)s.'),
    Fault.SQL_COMMENT: _('"%(argument)s" holds a comment that a database may execute or end elsewhere. Remove it.'),
    Fault.SQL_QUOTE: _('"%(argument)s" holds a backslash before a quote. Double the quote instead.'),
    Fault.SQL_FUNCTION: _('"%(argument)s" calls %(detail)s, which is not known to be harmless.'),
    Fault.SQL_TABLE: _('"%(argument)s" may only read these tables: %(detail)s.'),
    Fault.SQL_NO_LIMIT: _('"%(argument)s" must limit its rows to %(detail)s or fewer.'),
}

VERDICTS = {Verdict.ALLOW: _("allowed"), Verdict.HOLD: _("held"), Verdict.DENY: _("refused")}

CAUTIONS = {
    Caution.HIDDEN_CHARACTERS: _("It holds characters that people cannot see and a model reads: %(detail)s."),
    Caution.INSTRUCTIONS: _('It seems to give the model orders of its own: "%(detail)s".'),
    Caution.VAGUE: _("Its description is too short to choose it by. You can write a better one."),
    Caution.UNPINNED: _("The package %(detail)s has no fixed version, so its code can change without review."),
}

FAILURES = {
    Cause.MISSING_SECRET: _(
        "The secret %(detail)s is not stored yet, or its source is empty. An administrator can add it under Secrets."
    ),
    Cause.NO_LENDER: _(
        "Its tools are listed in its owner's or an administrator's name. Add yours under My credentials."
    ),
    Cause.NO_TOKEN: _("Its authorization server gave no token (%(detail)s). Check the token URL, or try again."),
    Cause.NO_REGISTRATION: _(
        "The center could not register with its authorization server (%(detail)s). "
        "An administrator can give it a client id."
    ),
    Cause.NO_COMMAND: _("Its command could not be started (%(detail)s). Install it, or give its full path."),
    Cause.NO_SANDBOX: _(
        "No sandbox is available (%(detail)s), so it is not started. Install bubblewrap or, if you trust the server "
        "with all that the center can read, have an administrator set `sandbox: false` for it."
    ),
    Cause.NO_FOLDER: _("Its folder %(detail)s does not exist. Make it, or take it from the server's folders."),
    Cause.INSTALLING: _("Its package is still being installed. Try again in a few minutes."),
    Cause.NOT_INSTALLED: _(
        "Its package could not be installed. Check the package's name, and the registry, proxy and CA settings in "
        "`env`. The installer's last output: %(detail)s"
    ),
    Cause.NO_HOME: _("Its files could not be prepared (%(detail)s). Check the data directory's disk and permissions."),
    Cause.OLD_PROCESS: _("Its package has changed, and a call is still running on the old one. Try again shortly."),
    Cause.OLD_NODE: _("Node %(detail)s is too old for it. Install a current Node, and put it first on the PATH."),
    Cause.EXITED: _("Its process ended. In a sandbox it sees only its named folders. Its last output: %(detail)s"),
    Cause.FORBIDDEN_ADDRESS: _("%(detail)s is a link-local or cloud metadata address, where the center never goes."),
    Cause.WRONG_TRANSPORT: _("This address speaks another transport. Set `transport: %(detail)s`."),
    Cause.FULL: _("All of its %(detail)s sessions are busy. Try again shortly, or raise `max_sessions`."),
    Cause.NOISE: _('It logs to stdout ("%(detail)s"), which can spoil its answers. Have it log to stderr.'),
    Cause.BAD_SCHEMAS: _(
        "These tools have invalid definitions, and are not offered: %(detail)s. Its review page says why."
    ),
    Cause.NO_SUCH_NAME: _("The name %(detail)s cannot be looked up. Check the URL and the center's DNS."),
    Cause.UNREACHABLE: _("It cannot be reached (%(detail)s). Check that it is running, and its URL."),
    Cause.TLS: _("TLS failed (%(detail)s). If a private CA signed its certificate, set `ca_file`."),
    Cause.UNAUTHORIZED: _(
        "It refused the center's credential (HTTP %(detail)s). Its token may have expired: store a new one."
    ),
    Cause.REDIRECTED: _("It redirects to %(detail)s, which is not followed. If that is right, make it the URL."),
    Cause.HTTP_STATUS: _("It answered HTTP %(detail)s. Check the URL's path and the transport."),
    Cause.SESSION_LOST: _("It keeps losing its session."),
    Cause.DISCONNECTED: _("The connection broke (%(detail)s)."),
    Cause.NO_HANDSHAKE: _("It did not complete the MCP handshake (%(detail)s)."),
    Cause.UNREADABLE: _("Its answer is not valid MCP (%(detail)s)."),
    Cause.TOO_LARGE: _("Its answer is over the limit of %(detail)s MiB."),
    Cause.TOO_MANY: _("It is over the limit of %(detail)s."),
    Cause.TIMEOUT: _("It did not answer within %(detail)s s."),
}

STEPS = {
    Step.SECRETS: _("secrets stored"),
    Step.COMMAND: _("command found"),
    Step.SANDBOX: _("sandbox"),
    Step.RUNTIME: _("runtime version"),
    Step.FILES: _("package and files"),
    Step.LOOKUP: _("name lookup"),
    Step.CONNECTION: _("connection"),
    Step.TLS: _("TLS"),
    Step.CREDENTIALS: _("credentials"),
    Step.TRANSPORT: _("transport"),
    Step.HANDSHAKE: _("handshake"),
    Step.LISTING: _("listing"),
    Step.OUTPUT: _("clean stdout"),
    Step.SCHEMAS: _("schemas"),
}

GROUNDS = {
    Ground.RUNS_CODE: _('It can run arbitrary commands or code ("%(word)s").'),
    Ground.NAME: _('Its name says "%(word)s".'),
    Ground.DESCRIPTION: _('Its description says "%(word)s".'),
    Ground.TAKES_SQL: _("It takes SQL, which may write."),
    Ground.HINT_DESTRUCTIVE: _("The server marks it as destructive."),
    Ground.HINT_WRITES: _("The server says that it writes."),
    Ground.HINT_READS: _("The server says that it only reads, and nothing says otherwise."),
    Ground.ONLY_READ: _("It can only be read."),
    Ground.UNCLEAR: _("Nothing says clearly what it does: read its description."),
}

OUTCOMES = {
    Outcome.OK: _("ok"),
    Outcome.ERROR: _("error"),
    Outcome.FAILED: _("failed"),
    Outcome.TIMEOUT: _("timed out"),
    Outcome.CANCELLED: _("cancelled"),
    Outcome.UNKNOWN: _("unknown"),
    Outcome.REFUSED: _("refused"),
    Outcome.HELD: _("held"),
}

TOOL_STATES = {
    ToolState.EXPECTED: _("expected"),
    ToolState.UNREVIEWED: _("unreviewed"),
    ToolState.ACTIVE: _("active"),
    ToolState.REWORDED: _("reworded"),
    ToolState.SUSPENDED: _("suspended"),
    ToolState.GONE: _("gone"),
}


def credentials_link() -> str:
    return f"{settings.PUBLIC_URL}/credentials/"


def reason_text(code: str, details: Mapping[str, Any] | None = None) -> str:
    details = {"link": credentials_link(), **(details or {})}
    if "grade" in details:
        details["grade"] = dict(GRADES)[details["grade"]]
    if code == Code.STEP_REFUSED:
        details["why"] = reason_text(details["cause"], details)
    return str(FAULTS[Fault(details["fault"])] if code == Code.RULE_FAILED else REASONS[Code(code)]) % details


def alert_text(condition: str, about: str) -> str:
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


def held_text(record: Mapping[str, Any]) -> str:
    why = reason_text(record["reason"], record.get("details"))
    return str(_("Without approval, %(rule)s")) % {"rule": why} if "rule" in record else why


def request_text(approval: Approval, who: str = "", what: str = "") -> str:
    text = {
        "call": _("%(who)s asks to call %(what)s"),
        "tool": _("%(who)s asks for the tool %(what)s for %(hours)s h"),
        "role": _("%(who)s asks for the role %(what)s for %(hours)s h"),
    }[approval.kind]
    return str(text) % {"who": who or approval.requester, "what": what or approval.name, "hours": approval.hours}


def decision_text(decision: Decision) -> str:
    return f"{VERDICTS[decision.verdict]}: {reason_text(decision.reason.code, decision.reason.details)}"


def caution_texts(cautions: Iterable[tuple[Caution, str]]) -> list[str]:
    return [str(CAUTIONS[caution]) % {"detail": detail} for caution, detail in cautions]


def failure_text(cause: str, detail: str) -> str:
    return str(FAILURES[Cause(cause)]) % {"detail": detail or "-"}


def suggestion_text(suggestion: Suggestion) -> str:
    return str(GROUNDS[suggestion.ground]) % {"word": suggestion.word}


def some(names: list[str], most: int = 30) -> str:
    more = str(_(" and %(count)d more")) % {"count": len(names) - most} if len(names) > most else ""
    return ", ".join(names[:most]) + more
