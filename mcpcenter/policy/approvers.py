"""Who may approve a tool's calls, and where too few can."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from mcpcenter.policy.decide import decide
from mcpcenter.policy.decision import Caller, Facts, Request
from mcpcenter.policy.snapshot import Member, Snapshot, Tool
from mcpcenter.policy.words import Verdict


@dataclass(frozen=True, slots=True)
class Gap:
    tool: Tool
    member: str
    needed: int
    approvers: int


def approving_roles(snapshot: Snapshot, tool: Tool) -> frozenset[str]:
    """Those who name the tool take it over from those who approve its whole server."""
    of_server = [approver for approver in snapshot.approvers if approver.server in (None, tool.server.slug)]
    naming = [approver for approver in of_server if tool.name in approver.tools]
    return frozenset(approver.role for approver in naming or of_server if naming or not approver.tools)


def approves_as(member: Member, roles: frozenset[str], facts: Facts) -> bool:
    return member.can_review and any(facts.now < member.roles.get(role, 0) for role in roles)


def _holders(snapshot: Snapshot, roles: frozenset[str], facts: Facts) -> set[int]:
    return {member.id for member in snapshot.members.values() if approves_as(member, roles, facts)}


def _for(requester: Member, holders: set[int], confirms: bool) -> set[int]:
    return holders | {requester.id} if confirms and requester.can_review else holders - {requester.id}


def approvers_of(snapshot: Snapshot, tool: Tool, requester_id: int, facts: Facts) -> set[int]:
    holders = _holders(snapshot, approving_roles(snapshot, tool), facts)
    return _for(snapshot.members[requester_id], holders, snapshot.terms_of(tool).requester_confirms)


def gaps(snapshot: Snapshot, facts: Facts) -> Iterator[Gap]:
    """Each tool that some member is granted, and could not get approved."""
    holders_of = cache(lambda roles: _holders(snapshot, roles, facts))
    working = (member for member in snapshot.members.values() if member.active and not member.stopped)
    alike = {(tuple(snapshot.grants_of(one, facts.now)), one.is_person, frozenset(one.roles)): one for one in working}
    most_by_grants = max((grant.approvals or 0 for key in alike for grant in key[0]), default=0)
    for tool in snapshot.tools:
        terms = snapshot.terms_of(tool)
        most = max([terms.approvals, most_by_grants, *(rule.approvals or 0 for rule in tool.rules)])
        if not most or len(holders := holders_of(approving_roles(snapshot, tool))) > most:
            continue
        for member in alike.values():
            decision = decide(snapshot, Request(Caller(member.id), tool), facts)
            by_rules = (rule.approvals or 0 for rule in tool.rules if rule.role in (None, *member.roles))
            needed = max([decision.approvals, *by_rules])
            approvers = len(_for(member, holders, terms.requester_confirms))
            if decision.verdict is not Verdict.DENY and approvers < needed:
                yield Gap(tool, member.name, needed, approvers)
                break
