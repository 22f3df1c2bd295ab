"""Who may approve a tool's calls."""

from mcpcenter.policy.decision import Facts
from mcpcenter.policy.snapshot import Member, Snapshot, Tool


def approving_roles(snapshot: Snapshot, tool: Tool) -> set[str]:
    """Those who name the tool take it over from those who approve its whole server."""
    of_server = [approver for approver in snapshot.approvers if approver.server in (None, tool.server.slug)]
    naming = {approver.role for approver in of_server if tool.name in approver.tools}
    return naming or {approver.role for approver in of_server if not approver.tools}


def approves_as(member: Member, roles: set[str], facts: Facts) -> bool:
    return member.active and member.is_person and any(facts.now < member.roles.get(role, 0) for role in roles)


def approvers_of(snapshot: Snapshot, tool: Tool, requester_id: int | None, facts: Facts) -> set[int]:
    roles = approving_roles(snapshot, tool)
    return {member.id for member in snapshot.members.values() if approves_as(member, roles, facts)} - {requester_id}
