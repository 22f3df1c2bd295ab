"""Who may review a request."""

from django.db.models import Q

from mcpcenter.models import Approval, User
from mcpcenter.policy.approvers import can_approve_as, find_approving_roles
from mcpcenter.queries.policy_snapshot.snapshot import CenterSnapshot, build_facts


def get_approving_roles(approval: Approval, policy: CenterSnapshot) -> frozenset[str]:
    tool = policy.tools_by_id.get(approval.tool_id or 0)
    return find_approving_roles(policy, tool) if tool else frozenset()


def is_eligible_reviewer(user: User, approval: Approval, policy: CenterSnapshot) -> bool:
    """A tool's approvers review its calls and access to it. Administrators review access, and no call."""
    member = policy.members[user.pk]
    if user.pk == approval.requester_id:
        return approval.requester_confirms and member.can_review
    if user.is_admin and approval.kind != Approval.Kind.CALL:
        return member.can_review
    return can_approve_as(member, get_approving_roles(approval, policy), build_facts())


def list_reviewers(approval: Approval, policy: CenterSnapshot) -> list[User]:
    roles = get_approving_roles(approval, policy)
    possible = Q(memberships__role__name__in=roles) | Q(is_admin=True) | Q(pk=approval.requester_id)
    known = (user for user in User.objects.filter(possible).distinct() if user.pk in policy.members)
    return [user for user in known if is_eligible_reviewer(user, approval, policy)]
