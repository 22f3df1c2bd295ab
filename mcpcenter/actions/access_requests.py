"""This module handles members' requests for a role or a tool for a limited time."""

from dataclasses import replace
from datetime import timedelta
from typing import Any

from django.core.exceptions import ValidationError
from django.utils.timezone import now
from django.utils.translation import gettext as _

from audit.log import log_transaction
from mcpcenter.actions.change_events import delete_rows, record_change
from mcpcenter.actions.max_pending_requests import TooManyPending, check_pending_limit
from mcpcenter.actions.row_writes import Conflict, write_row
from mcpcenter.actions.skip_failing_rows import run_for_each
from mcpcenter.models import Approval, Grant, Membership, Role, Tool
from mcpcenter.policy.decide import find_stop_reason
from mcpcenter.policy.decision import ReasonCode
from mcpcenter.policy.tools.name_matching import OWN_NAME
from mcpcenter.queries.auth.actor import CENTER_ACTOR, Actor, Interface
from mcpcenter.queries.auth.permissions import Verb, require_permission
from mcpcenter.queries.auth.reviewers import list_reviewers
from mcpcenter.queries.messages.decisions import format_reason
from mcpcenter.queries.policy.catalogue import build_catalogue_entry
from mcpcenter.queries.policy_snapshot import snapshot

TIME_TO_DECIDE = timedelta(days=3)


def request_access(wanted: Role | Tool, hours: int, reason: str, *, by: Actor) -> Approval:
    """Create the actor's request, which waits for its approvers."""
    require_permission(by, Verb.ASK, Approval)
    assert by.member
    if not reason.strip():
        raise ValidationError({"reason": _("Say why you need it.")})
    approval = Approval(
        name=str(wanted), requester=by.member, hours=hours, note=reason, decide_by=now() + TIME_TO_DECIDE
    )
    if isinstance(wanted, Role):
        approval.kind = Approval.Kind.ROLE
        approval.role = wanted
    else:
        approval.kind = Approval.Kind.TOOL
        approval.tool = wanted
        approval.grade = wanted.grade
    snapshot.get_snapshot()  # A full load is slow. Under the lock, only what changes from here on is read.
    with log_transaction():
        approval.full_clean()
        _validate_request(approval)
        approval.save()
        record_change("added", approval, None, approval.get_recorded_state(), by=by, ticket=approval.pk)
    return approval


def _validate_request(approval: Approval) -> None:
    """Refuse a request that is needless, repeats a pending one, or could never be approved."""
    policy = snapshot.get_snapshot()
    member = approval.requester
    if code := find_stop_reason(policy, policy.members[member.pk]):
        raise ValidationError(format_reason(code))
    if approval.tool_id:
        entry = build_catalogue_entry(policy, member.pk, policy.tools_by_id[approval.tool_id])
        if not entry.can_be_asked_for:
            raise ValidationError(_("You have this tool already, or it cannot be granted to you."))
    if member.memberships.filter(role=approval.role_id, expires_at=None).exists():
        raise ValidationError(_("You have this role already."))
    if member.requests.filter(state=Approval.State.PENDING, kind=approval.kind, name=approval.name).exists():
        raise Conflict(_("You have asked for this already."))
    if not list_reviewers(approval, policy):
        raise ValidationError(format_reason(ReasonCode.TOO_FEW_APPROVERS, {"needed": approval.needed, "approvers": 0}))
    try:
        check_pending_limit(member.pk, policy.max_pending)
    except TooManyPending:
        raise ValidationError(format_reason(ReasonCode.TOO_MANY_PENDING, {"most": policy.max_pending})) from None


def grant_access(approval: Approval, *, by: Actor) -> None:
    """Give the requester what was approved. The center does it in the name of the approver, who may not grant."""
    by = replace(by, interface=Interface.CENTER)
    member = approval.requester
    expires_at = now() + approval.access_duration
    if tool := approval.tool:
        # Up to the grade that was asked for, so that a tool graded higher since is not included.
        grant = Grant(member=member, server=tool.server, tools=[tool.name], up_to=approval.grade, expires_at=expires_at)
        grant.readings = {"tools": {tool.name: OWN_NAME}}  # It may also be another tool's name for hosts.
        write_row(grant, by=by)
    elif role := approval.role:
        membership = member.memberships.filter(role=role).first()
        if membership is None:
            membership = Membership(role=role, member=member, expires_at=expires_at)
        elif membership.expires_at:
            membership.expires_at = max(membership.expires_at, expires_at)
        write_row(membership, by=by)


def remove_expired_access() -> None:
    """Delete expired grants and memberships. They have no effect already, but deleting them tells connected hosts."""
    for model in (Grant, Membership):
        expired = model.objects.filter(expires_at__lte=now())
        run_for_each(expired, _remove_if_expired)


def _remove_if_expired(row: Any) -> None:
    with log_transaction():  # It is read again under the lock, since it may have been extended.
        delete_rows(type(row).objects.filter(pk=row.pk, expires_at__lte=now()), by=CENTER_ACTOR, verb="expired")
