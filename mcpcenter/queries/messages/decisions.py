"""This module words why a call is allowed, held or refused, and how it ended."""

from collections.abc import Mapping
from typing import Any

from django.conf import settings
from django.utils.translation import gettext_lazy as _

from mcpcenter.models.base import GRADES
from mcpcenter.policy.decision import Decision, ReasonCode
from mcpcenter.policy.rules.registry import get_violation_message
from mcpcenter.policy.types import Outcome, Verdict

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


def get_credentials_url() -> str:
    return f"{settings.PUBLIC_URL}/credentials/"


def format_reason(code: str, details: Mapping[str, Any] | None = None) -> str:
    """Return the message for a decision's reason code, with its details filled in."""
    details = {"link": get_credentials_url(), **(details or {})}
    if "grade" in details:
        details["grade"] = dict(GRADES)[details["grade"]]
    if code == ReasonCode.STEP_REFUSED:
        details["why"] = format_reason(details["cause"], details)
    if code == ReasonCode.RULE_FAILED:
        return str(_(get_violation_message(details["fault"]))) % details
    return str(REASON_MESSAGES[ReasonCode(code)]) % details


def format_hold_reason(record: Mapping[str, Any]) -> str:
    """Return why a call was held, given the record of its event."""
    reason = format_reason(record["reason"], record.get("details"))
    return str(_("Without approval, %(rule)s")) % {"rule": reason} if "rule" in record else reason


def format_decision(decision: Decision) -> str:
    return f"{VERDICT_LABELS[decision.verdict]}: {format_reason(decision.reason.code, decision.reason.details)}"
