"""Who may review a request."""

from django.db.models import Q

from mcpcenter.models import Approval, User
from mcpcenter.policy.approvers import approves_as, approving_roles
from mcpcenter.queries.snapshot import Snapshot, facts


def roles_for(approval: Approval, policy: Snapshot) -> frozenset[str]:
    tool = policy.tools_by_id.get(approval.tool_id or 0)
    return approving_roles(policy, tool) if tool else frozenset()


def counts(user: User, approval: Approval, policy: Snapshot) -> bool:
    """A tool's approvers review its calls and access to it. Administrators review access, and no call."""
    member = policy.members[user.pk]
    if user.pk == approval.requester_id:
        return approval.requester_confirms and member.can_review
    if user.is_admin and approval.kind != Approval.Kind.CALL:
        return member.can_review
    return approves_as(member, roles_for(approval, policy), facts())


def reviewers_of(approval: Approval, policy: Snapshot) -> list[User]:
    roles = roles_for(approval, policy)
    possible = Q(memberships__role__name__in=roles) | Q(is_admin=True) | Q(pk=approval.requester_id)
    known = (user for user in User.objects.filter(possible).distinct() if user.pk in policy.members)
    return [user for user in known if counts(user, approval, policy)]
