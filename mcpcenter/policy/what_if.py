"""What a change of policy does, found by asking `decide` before and after."""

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
    """What changes for some members, all alike."""

    members: list[str]
    gained: list[str] = field(default_factory=list)
    lost: list[str] = field(default_factory=list)
    more_approvals: list[str] = field(default_factory=list)
    fewer_approvals: list[str] = field(default_factory=list)

    def choose_list(self, was: int | None, now: int | None) -> list[str]:
        if was is None or now is None:
            return self.gained if was is None else self.lost
        return self.more_approvals if now > was else self.fewer_approvals


@dataclass(frozen=True, slots=True)
class PastCall:
    seq: int
    caller: Caller
    tool: ToolKey
    arguments: Json | None  # None if the log does not have them whole.
    times: int = 1


@dataclass(frozen=True, slots=True)
class ReplayExample:
    seq: int
    member: str
    tool: str
    before: Decision
    after: Decision


@dataclass(slots=True)
class ReplayResult:
    calls: int = 0
    different: int = 0
    undecidable: int = 0
    examples: list[ReplayExample] = field(default_factory=list)


def build_role_preview(snapshot: Snapshot, role: str) -> tuple[Snapshot, Caller]:
    """A member who has that role and nothing else."""
    return replace(snapshot, members={0: Member(0, role, roles={role: inf})}), Caller(0)


def _get_approvals_needed(decision: Decision) -> int | None:
    return None if decision.verdict is Verdict.DENY else decision.approvals


def _index_tools(snapshot: Snapshot) -> dict[ToolKey, Tool]:
    return {(tool.kind, tool.server.slug, tool.name): tool for tool in snapshot.tools}


def _collect_grants(snapshot: Snapshot, member_id: int, facts: Facts) -> frozenset[Grant]:
    member = snapshot.members.get(member_id)
    return frozenset(snapshot.list_grants(member, facts.now) if member and member.active else ())


def find_access_changes(before: Snapshot, after: Snapshot, facts: Facts) -> Iterator[AccessChange]:
    old, new = _index_tools(before), _index_tools(after)
    keys = sorted(old.keys() | new.keys())
    changed = {key for key in keys if _summarize_tool(before, old.get(key)) != _summarize_tool(after, new.get(key))}
    groups: dict[tuple[frozenset[Grant], frozenset[Grant]], list[Member]] = defaultdict(list)
    for member in {**before.members, **after.members}.values():
        groups[_collect_grants(before, member.id, facts), _collect_grants(after, member.id, facts)].append(member)
    merged: dict[str, AccessChange] = {}
    for (had, has), members in groups.items():
        servers, caller, shift = {grant.server for grant in had ^ has}, Caller(members[0].id), AccessChange([])
        regranted = (
            {key for key in keys if None in servers or key[1] in (*servers, SKILLS_SERVER)} if servers else set()
        )
        for key in sorted(changed | regranted):
            was, now = (
                _get_approvals_needed(decide(policy, DecisionRequest(caller, tools.get(key)), facts))
                for policy, tools in ((before, old), (after, new))
            )
            if was != now:
                shift.choose_list(was, now).append((new.get(key) or old[key]).exposed_name)
        if shift != AccessChange([]):
            merged.setdefault(repr(shift), shift).members.extend(member.name for member in members)
    return iter(merged.values())


def _summarize_tool(snapshot: Snapshot, tool: Tool | None) -> object:
    return tool and (
        tool.grade,
        snapshot.get_approval_terms(tool),
        tool.state,
        tool.server,
        tool.definition.fingerprint,
    )


def replay_calls(before: Snapshot, after: Snapshot, calls: Iterable[PastCall], facts: Facts) -> ReplayResult:
    """Each past call, as if it were made now with a live token, under either policy."""
    policies = [(_with_live_tokens(policy), _index_tools(policy)) for policy in (before, after)]
    found, shown = ReplayResult(), set[object]()
    for call in calls:
        found.calls += call.times
        if call.arguments is None:
            found.undecidable += call.times
            continue
        was, now = (
            decide(policy, DecisionRequest(call.caller, tools.get(call.tool), call.arguments), facts)
            for policy, tools in policies
        )
        if _get_approvals_needed(was) != _get_approvals_needed(now):
            found.different += call.times
            if len(shown) < MAX_EXAMPLES and (sort := (call.tool, call.caller.member_id, now.reason.code)) not in shown:
                shown.add(sort)
                name = (policies[0][1].get(call.tool) or policies[1][1][call.tool]).exposed_name
                found.examples.append(
                    ReplayExample(call.seq, before.members[call.caller.member_id].name, name, was, now)
                )
    return found


def _with_live_tokens(snapshot: Snapshot) -> Snapshot:
    members = {key: replace(member, vouched_until=inf) for key, member in snapshot.members.items()}
    return replace(
        snapshot,
        members=members,
        tokens={key: replace(token, revoked=False, expires=inf) for key, token in snapshot.tokens.items()},
    )
