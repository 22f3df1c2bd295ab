"""This module shows what a change of policy would do, by asking `decide` before and after the change."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from math import inf

from mcpcenter.policy.decide import decide
from mcpcenter.policy.decision import Caller, Decision, DecisionRequest, Facts
from mcpcenter.policy.skill_expressions import SKILLS_SERVER
from mcpcenter.policy.snapshot import Grant, Member, Snapshot, Tool
from mcpcenter.policy.types import Json, ToolKind, Verdict

MAX_EXAMPLES = 5
ToolKey = tuple[ToolKind, str, str]  # Its kind, its server and its name there.


@dataclass(slots=True)
class AccessChange:
    """This lists the tools whose decision changes for a group of members. The API shows its field names."""

    members: list[str]
    gained: list[str] = field(default_factory=list)
    lost: list[str] = field(default_factory=list)
    more_approvals: list[str] = field(default_factory=list)
    fewer_approvals: list[str] = field(default_factory=list)

    def choose_list(self, approvals_before: int | None, approvals_after: int | None) -> list[str]:
        """Return the list for a tool whose needed approvals change in this way. None means that it is denied."""
        if approvals_before is None:
            return self.gained
        if approvals_after is None:
            return self.lost
        return self.more_approvals if approvals_after > approvals_before else self.fewer_approvals


@dataclass(frozen=True, slots=True)
class PastCall:
    """This is a call from the audit log, which stands for `times` identical calls."""

    seq: int
    caller: Caller
    tool: ToolKey
    arguments: Json | None  # None if the log does not have them whole.
    times: int = 1


@dataclass(frozen=True, slots=True)
class ReplayExample:
    """This is one past call that the changed policy would decide differently."""

    seq: int
    member: str
    tool: str
    before: Decision
    after: Decision


@dataclass(slots=True)
class ReplayResult:
    """This counts the past calls that were replayed, and those whose decision would change."""

    calls: int = 0
    different: int = 0
    undecidable: int = 0
    examples: list[ReplayExample] = field(default_factory=list)


def build_role_preview(snapshot: Snapshot, role: str) -> tuple[Snapshot, Caller]:
    """Return a snapshot with one imaginary member, who has only this role, and that member as a caller."""
    return replace(snapshot, members={0: Member(0, role, roles={role: inf})}), Caller(0)


def _get_approvals_needed(decision: Decision) -> int | None:
    """Return the approvals that the decision asks for, or None for a denial."""
    return None if decision.verdict is Verdict.DENY else decision.approvals


def _index_tools(snapshot: Snapshot) -> dict[ToolKey, Tool]:
    return {(tool.kind, tool.server.slug, tool.name): tool for tool in snapshot.tools}


def _collect_grants(snapshot: Snapshot, member_id: int, facts: Facts) -> frozenset[Grant]:
    member = snapshot.members.get(member_id)
    return frozenset(snapshot.list_grants(member, facts.now) if member and member.active else ())


def find_access_changes(before: Snapshot, after: Snapshot, facts: Facts) -> Iterator[AccessChange]:
    """Return who gains and loses which tools. Members for whom the same things change share one entry."""
    old_tools = _index_tools(before)
    new_tools = _index_tools(after)
    keys = old_tools.keys() | new_tools.keys()
    changed_keys = {
        key for key in keys if _summarize_tool(before, old_tools.get(key)) != _summarize_tool(after, new_tools.get(key))
    }
    members_by_grants: dict[tuple[frozenset[Grant], frozenset[Grant]], list[Member]] = defaultdict(list)
    for member in {**before.members, **after.members}.values():
        grants = (_collect_grants(before, member.id, facts), _collect_grants(after, member.id, facts))
        members_by_grants[grants].append(member)
    merged: dict[str, AccessChange] = {}
    for (old_grants, new_grants), members in members_by_grants.items():
        caller = Caller(members[0].id)
        change = AccessChange([])
        for key in sorted(changed_keys | _find_affected_tools(keys, old_grants ^ new_grants)):
            old = _get_approvals_needed(decide(before, DecisionRequest(caller, old_tools.get(key)), facts))
            new = _get_approvals_needed(decide(after, DecisionRequest(caller, new_tools.get(key)), facts))
            if old != new:
                tool = new_tools.get(key) or old_tools[key]
                change.choose_list(old, new).append(tool.exposed_name)
        if change != AccessChange([]):
            merged.setdefault(repr(change), change).members.extend(member.name for member in members)
    return iter(merged.values())


def _find_affected_tools(keys: set[ToolKey], changed_grants: frozenset[Grant]) -> set[ToolKey]:
    """Return the tools whose decision these grants can change. Any grant can change a skill's, through its steps."""
    if not changed_grants:
        return set()
    servers = {SKILLS_SERVER, *(grant.server for grant in changed_grants)}
    return keys if None in servers else {key for key in keys if key[1] in servers}


def _summarize_tool(snapshot: Snapshot, tool: Tool | None) -> object:
    """Return all besides the grants that decides whether a tool may be seen and what approvals it needs."""
    if tool is None:
        return None
    return tool.grade, snapshot.get_approval_terms(tool), tool.state, tool.server, tool.definition.fingerprint


def replay_calls(before: Snapshot, after: Snapshot, calls: Iterable[PastCall], facts: Facts) -> ReplayResult:
    """Decide each past call under both policies, as if it were made now with a valid token."""
    old_tools = _index_tools(before)
    new_tools = _index_tools(after)
    old_policy = _make_tokens_valid(before)
    new_policy = _make_tokens_valid(after)
    result = ReplayResult()
    example_keys = set[object]()
    for call in calls:
        result.calls += call.times
        if call.arguments is None:
            result.undecidable += call.times
            continue
        old = decide(old_policy, DecisionRequest(call.caller, old_tools.get(call.tool), call.arguments), facts)
        new = decide(new_policy, DecisionRequest(call.caller, new_tools.get(call.tool), call.arguments), facts)
        if _get_approvals_needed(old) == _get_approvals_needed(new):
            continue
        result.different += call.times
        example_key = (call.tool, call.caller.member_id, new.reason.code)
        if len(example_keys) < MAX_EXAMPLES and example_key not in example_keys:
            example_keys.add(example_key)
            tool = old_tools.get(call.tool) or new_tools[call.tool]
            member = before.members[call.caller.member_id]
            result.examples.append(ReplayExample(call.seq, member.name, tool.exposed_name, old, new))
    return result


def _make_tokens_valid(snapshot: Snapshot) -> Snapshot:
    """Return a copy of the snapshot in which no token is revoked, expired or paused."""
    members = {key: replace(member, vouched_until=inf) for key, member in snapshot.members.items()}
    tokens = {key: replace(token, revoked=False, expires=inf) for key, token in snapshot.tokens.items()}
    return replace(snapshot, members=members, tokens=tokens)
