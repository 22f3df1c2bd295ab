"""This module decides who may approve or reject a request."""

from django.db.models import Q

from mcpcenter.models import Approval, User
from mcpcenter.policy.approvers import can_approve_as, find_approving_roles
from mcpcenter.queries.policy_snapshot.snapshot import CenterSnapshot, build_facts


def get_approving_roles(approval: Approval, policy: CenterSnapshot) -> frozenset[str]:
    """Return the roles that approve the request's tool. There are none for a request for a role."""
    tool = policy.tools_by_id.get(approval.tool_id or 0)
    return find_approving_roles(policy, tool) if tool else frozenset()


def is_eligible_reviewer(user: User, approval: Approval, policy: CenterSnapshot) -> bool:
    """Return whether the user's review of the request would count.

    A tool's approvers review its calls and access to it. Administrators review requests for access, but not calls.
    """
    member = policy.members[user.pk]
    if user.pk == approval.requester_id:
        return approval.requester_confirms and member.can_review
    if user.is_admin and approval.kind != Approval.Kind.CALL:
        return member.can_review
    return can_approve_as(member, get_approving_roles(approval, policy), build_facts())


def list_reviewers(approval: Approval, policy: CenterSnapshot) -> list[User]:
    """Return every user whose review of the request would count."""
    roles = get_approving_roles(approval, policy)
    is_candidate = Q(memberships__role__name__in=roles) | Q(is_admin=True) | Q(pk=approval.requester_id)
    candidates = (user for user in User.objects.filter(is_candidate).distinct() if user.pk in policy.members)
    return [user for user in candidates if is_eligible_reviewer(user, approval, policy)]
