"""Who may approve a tool's calls, and where too few can."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache

from mcpcenter.policy.decide import decide
from mcpcenter.policy.decision import Caller, DecisionRequest, Facts
from mcpcenter.policy.snapshot import Member, Snapshot, Tool
from mcpcenter.policy.types import Verdict


@dataclass(frozen=True, slots=True)
class ApproverShortage:
    tool: Tool
    member: str
    needed: int
    approvers: int


def find_approving_roles(snapshot: Snapshot, tool: Tool) -> frozenset[str]:
    """Those who name the tool take it over from those who approve its whole server."""
    of_server = [approver for approver in snapshot.approvers if approver.server in (None, tool.server.slug)]
    naming = [each for each in of_server if each.tools.covers(tool.server.slug, tool.name, tool.exposed_name)]
    return frozenset(approver.role for approver in naming or of_server if naming or not approver.tools)


def can_approve_as(member: Member, roles: frozenset[str], facts: Facts) -> bool:
    return member.can_review and any(facts.now < member.roles.get(role, 0) for role in roles)


def _find_role_holders(members: Iterable[Member], roles: frozenset[str], facts: Facts) -> set[int]:
    return {one.id for one in members if not roles.isdisjoint(one.roles) and can_approve_as(one, roles, facts)}


def _adjust_for_requester(requester: Member, holders: set[int], confirms: bool) -> set[int]:
    return holders | {requester.id} if confirms and requester.can_review else holders - {requester.id}


def find_approver_ids(snapshot: Snapshot, tool: Tool, requester_id: int, facts: Facts) -> set[int]:
    holders = _find_role_holders(snapshot.members.values(), find_approving_roles(snapshot, tool), facts)
    return _adjust_for_requester(
        snapshot.members[requester_id], holders, snapshot.get_approval_terms(tool).requester_confirms
    )


def find_approver_shortages(snapshot: Snapshot, facts: Facts) -> Iterator[ApproverShortage]:
    """Each tool that some member is granted, and could not get approved."""
    in_role, alike = defaultdict[str, list[Member]](list), {}
    for one in snapshot.members.values():
        if one.active and not one.stopped:
            alike[tuple(one.grants), one.is_person, frozenset(one.roles.items())] = one
            for role in one.roles:
                in_role[role].append(one)
    holders_of = cache(lambda roles: _find_role_holders((one for role in roles for one in in_role[role]), roles, facts))
    grants = (grant for one in alike.values() for grant in snapshot.list_grants(one, facts.now))
    most_by_grants = max((grant.approvals or 0 for grant in grants), default=0)
    for tool in snapshot.tools:
        terms = snapshot.get_approval_terms(tool)
        most = max([terms.approvals, most_by_grants, *(rule.approvals or 0 for rule in tool.rules)])
        if not most or len(holders := holders_of(find_approving_roles(snapshot, tool))) > most:
            continue
        for member in alike.values():
            decision = decide(snapshot, DecisionRequest(Caller(member.id), tool), facts)
            by_rules = (rule.approvals or 0 for rule in tool.rules if rule.role in (None, *member.roles))
            needed = max([decision.approvals, *by_rules])
            approvers = len(_adjust_for_requester(member, holders, terms.requester_confirms))
            if decision.verdict is not Verdict.DENY and approvers < needed:
                yield ApproverShortage(tool, member.name, needed, approvers)
                break
