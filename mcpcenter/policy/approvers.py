"""This module finds who may approve a tool's calls, and the tools that have too few approvers."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache

from mcpcenter.policy.decide import decide
from mcpcenter.policy.decision import Caller, Decision, DecisionRequest, Facts, ReasonCode, build_denial
from mcpcenter.policy.snapshot import Member, Snapshot, Tool
from mcpcenter.policy.types import Verdict


@dataclass(frozen=True, slots=True)
class ApproverShortage:
    """This names a tool that a member is granted, but whose calls too few others could approve."""

    tool: Tool
    member: str
    needed: int
    approvers: int


def find_approving_roles(snapshot: Snapshot, tool: Tool) -> frozenset[str]:
    """Return the roles that approve the tool. Those that name it replace those that approve its whole server."""
    approvers = [approver for approver in snapshot.approvers if approver.server in (None, tool.server.slug)]
    names = (tool.server.slug, tool.name, tool.exposed_name)
    naming_roles = frozenset(approver.role for approver in approvers if approver.tools.covers(*names))
    return naming_roles or frozenset(approver.role for approver in approvers if not approver.tools)


def can_approve_as(member: Member, roles: frozenset[str], facts: Facts) -> bool:
    """Return whether the member may review requests and currently has one of the roles."""
    return member.can_review and any(facts.now < member.roles.get(role, 0) for role in roles)


def _find_role_holders(members: Iterable[Member], roles: frozenset[str], facts: Facts) -> set[int]:
    candidates = (member for member in members if not roles.isdisjoint(member.roles))
    return {member.id for member in candidates if can_approve_as(member, roles, facts)}


def _adjust_for_requester(requester: Member, holders: set[int], confirms: bool) -> set[int]:
    """Leave the requester out of the approvers, or add them if the terms let requesters confirm."""
    return holders | {requester.id} if confirms and requester.can_review else holders - {requester.id}


def find_approver_ids(snapshot: Snapshot, tool: Tool, requester_id: int, facts: Facts) -> set[int]:
    """Return the ids of the members who may approve this requester's call to the tool."""
    holders = _find_role_holders(snapshot.members.values(), find_approving_roles(snapshot, tool), facts)
    return _adjust_for_requester(
        snapshot.members[requester_id], holders, snapshot.get_approval_terms(tool).requester_confirms
    )


def deny_if_too_few_approvers(
    snapshot: Snapshot, tool: Tool, requester_id: int, held: Decision, facts: Facts
) -> Decision | None:
    """Return the denial of a call that is to be held, if it needs more approvals than there are approvers."""
    approvers = len(find_approver_ids(snapshot, tool, requester_id, facts))
    if approvers >= held.approvals:
        return None
    return build_denial(ReasonCode.TOO_FEW_APPROVERS, held.source, needed=held.approvals, approvers=approvers)


def find_approver_shortages(snapshot: Snapshot, facts: Facts) -> Iterator[ApproverShortage]:
    """Yield each tool that some member is granted and could not get approved."""
    members_by_role = defaultdict[str, list[Member]](list)
    # Members with the same grants and roles get the same decisions, so one of them stands for all.
    representatives = {}
    for member in snapshot.members.values():
        if member.active and not member.stopped:
            representatives[tuple(member.grants), member.is_person, frozenset(member.roles.items())] = member
            for role in member.roles:
                members_by_role[role].append(member)

    @cache
    def find_holders(roles: frozenset[str]) -> set[int]:
        return _find_role_holders((member for role in roles for member in members_by_role[role]), roles, facts)

    grants = (grant for member in representatives.values() for grant in snapshot.list_grants(member, facts.now))
    max_grant_approvals = max((grant.approvals or 0 for grant in grants), default=0)
    for tool in snapshot.tools:
        grade_approvals = snapshot.get_approval_terms(tool).approvals
        max_approvals = max(grade_approvals, max_grant_approvals, *(rule.approvals or 0 for rule in tool.rules))
        if not max_approvals:
            continue
        holders = find_holders(find_approving_roles(snapshot, tool))
        if len(holders) > max_approvals:  # There are enough even if the requester is one of them.
            continue
        for member in representatives.values():
            if shortage := _find_shortage(snapshot, tool, member, holders, facts):
                yield shortage
                break


def _find_shortage(
    snapshot: Snapshot, tool: Tool, member: Member, holders: set[int], facts: Facts
) -> ApproverShortage | None:
    """Return the shortage if the member is granted the tool and a call could need more approvers than they have."""
    decision = decide(snapshot, DecisionRequest(Caller(member.id), tool), facts)
    if decision.verdict is Verdict.DENY:
        return None
    rule_approvals = (rule.approvals or 0 for rule in tool.rules if rule.role in (None, *member.roles))
    needed = max([decision.approvals, *rule_approvals])
    approvers = _adjust_for_requester(member, holders, snapshot.get_approval_terms(tool).requester_confirms)
    return ApproverShortage(tool, member.name, needed, len(approvers)) if len(approvers) < needed else None
