"""Why a call would be allowed, held or refused."""

from dataclasses import dataclass, replace

from mcpcenter import models
from mcpcenter.hosts.limits import ListSize
from mcpcenter.policy import builtins
from mcpcenter.policy.approvers import approvers_of
from mcpcenter.policy.decide import decide
from mcpcenter.policy.decision import Caller, Decision, Request
from mcpcenter.policy.snapshot import Rule, Tool
from mcpcenter.policy.what_if import as_role
from mcpcenter.policy.words import Json, Kind
from mcpcenter.queries import snapshot
from mcpcenter.queries.access import require, visible
from mcpcenter.queries.actor import Actor
from mcpcenter.queries.names import find_by_either_name


@dataclass(frozen=True, slots=True)
class Explanation:
    decision: Decision
    source: models.Grant | models.Rule | None
    approvers: list[str]


def known_tools(policy: snapshot.Snapshot, actor: Actor) -> list[Tool]:
    """Return the tools that the actor may see, and the skills."""
    ids = set(visible(actor, models.Tool).values_list("pk", flat=True))
    return [tool for tool in policy.tools if tool.kind is Kind.TOOL and (tool.skill or tool.id in ids)]


def explain(member: models.User, name: str, arguments: Json | None, *, by: Actor) -> Explanation:
    """Without arguments, only the grants are asked. Rate limits are left out."""
    require(by, "explain", member)
    policy, facts = snapshot.current(), snapshot.facts()
    tool = find_by_either_name(policy, name, known_tools(policy, by))
    decision = decide(policy, Request(Caller(member.pk), tool, arguments), facts)
    table: type[models.Grant | models.Rule] = models.Rule if isinstance(decision.source, Rule) else models.Grant
    source = table.objects.filter(pk=decision.source.id).first() if decision.source else None
    approvers = approvers_of(policy, tool, member.pk, facts) if tool and decision.approvals else set()
    return Explanation(decision, source, sorted(policy.members[approver].name for approver in approvers))


def matrix(policy: snapshot.Snapshot, tools: list[Tool], roles: list[str]) -> list[tuple[Tool, list[Decision]]]:
    """For each tool, what each role alone may do with it."""
    callers, facts = [as_role(policy, role) for role in roles], snapshot.facts()
    return [(tool, [decide(alone, Request(caller, tool), facts) for alone, caller in callers]) for tool in tools]


def list_size(role: str | None, member_id: int = 0) -> ListSize:
    """Of one role or, without one, of all the member's."""
    view, caller = as_role(snapshot.current(), role) if role else (snapshot.current(), Caller(member_id))
    listed = builtins.lists(view, replace(caller, is_local=False), None, snapshot.facts())[Kind.TOOL]
    lengths = [len(tool.get("description") or "") for tool in listed]
    return ListSize(len(listed), sum(lengths), max(lengths))
