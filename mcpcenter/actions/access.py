"""Asking for a role or a tool for a limited time."""

from dataclasses import replace
from datetime import timedelta

from django.core.exceptions import ValidationError
from django.utils.timezone import now
from django.utils.translation import gettext as _

from audit.log import recording
from mcpcenter.actions.changes import record_change, remove
from mcpcenter.actions.rows import Conflict, write
from mcpcenter.actions.tickets import TooManyPending, check_pending_limit
from mcpcenter.models import Approval, Grant, Membership, Role, Tool
from mcpcenter.policy.decide import stop_on
from mcpcenter.policy.decision import Code
from mcpcenter.policy.tool_names import OWN
from mcpcenter.queries import snapshot
from mcpcenter.queries.access import require
from mcpcenter.queries.actor import CENTER, Actor, Door
from mcpcenter.queries.catalogue import offer_of
from mcpcenter.queries.reviewers import reviewers_of
from mcpcenter.queries.wording import reason_text

TIME_TO_DECIDE = timedelta(days=3)


def ask(wanted: Role | Tool, hours: int, reason: str, *, by: Actor) -> Approval:
    require(by, "ask", Approval)
    assert by.member
    if not reason.strip():
        raise ValidationError({"reason": _("Say why you need it.")})
    approval = Approval(
        name=str(wanted), requester=by.member, hours=hours, note=reason, decide_by=now() + TIME_TO_DECIDE
    )
    if isinstance(wanted, Role):
        approval.kind, approval.role = Approval.Kind.ROLE, wanted
    else:
        approval.kind, approval.tool, approval.grade = Approval.Kind.TOOL, wanted, wanted.grade
    with recording():
        approval.full_clean()
        _check_askable(approval)
        approval.save()
        record_change("added", approval, None, approval.recorded_state(), by=by, ticket=approval.pk)
    return approval


def _check_askable(approval: Approval) -> None:
    policy, member = snapshot.current(), approval.requester
    if code := stop_on(policy, policy.members[member.pk]):
        raise ValidationError(reason_text(code))
    if approval.tool_id and not offer_of(policy, member.pk, policy.tools_by_id[approval.tool_id]).can_be_asked_for:
        raise ValidationError(_("You have this tool already, or it cannot be granted to you."))
    if member.memberships.filter(role=approval.role_id, expires_at=None).exists():
        raise ValidationError(_("You have this role already."))
    if member.requests.filter(state=Approval.State.PENDING, kind=approval.kind, name=approval.name).exists():
        raise Conflict(_("You have asked for this already."))
    if not reviewers_of(approval, policy):
        raise ValidationError(reason_text(Code.TOO_FEW_APPROVERS, {"needed": approval.needed, "approvers": 0}))
    try:
        check_pending_limit(member.pk, policy.max_pending)
    except TooManyPending:
        raise ValidationError(reason_text(Code.TOO_MANY_PENDING, {"most": policy.max_pending})) from None


def give(approval: Approval, *, by: Actor) -> None:
    """The center makes the grant, in the name of an approver who could make none."""
    by, member, until = replace(by, door=Door.CENTER), approval.requester, now() + approval.lasts
    if tool := approval.tool:
        # Up to the grade that was asked for, so that a tool graded higher since is not included.
        grant = Grant(member=member, server=tool.server, tools=[tool.name], up_to=approval.grade, expires_at=until)
        grant.readings = {"tools": {tool.name: OWN}}  # It may also be another tool's name for hosts.
        write(grant, by=by)
    elif role := approval.role:
        held = member.memberships.filter(role=role).first() or Membership(role=role, member=member, expires_at=until)
        held.expires_at = held.expires_at and max(held.expires_at, until)
        write(held, by=by)


def remove_expired() -> None:
    """They count for nothing from the moment they expire. This tidies up, and tells connected hosts."""
    for model in (Grant, Membership):
        expired = model.objects.filter(expires_at__lte=now())
        if expired.exists():
            with recording():
                remove(expired, by=CENTER, verb="expired")
