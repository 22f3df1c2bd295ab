"""Why a call would be allowed, held or refused."""

from dataclasses import dataclass, replace

from mcpcenter import models
from mcpcenter.hosts.size_limits import ListSize
from mcpcenter.policy.approvers import find_approver_ids
from mcpcenter.policy.decide import decide
from mcpcenter.policy.decision import Caller, Decision, DecisionRequest
from mcpcenter.policy.listing import tool_lists
from mcpcenter.policy.snapshot import Rule, Tool
from mcpcenter.policy.types import Json, ToolKind
from mcpcenter.policy.what_if import build_role_preview
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.auth.permissions import require_permission, select_visible
from mcpcenter.queries.policy.name_flags import find_tool_by_either_name
from mcpcenter.queries.policy_snapshot import snapshot


@dataclass(frozen=True, slots=True)
class Explanation:
    decision: Decision
    source: models.Grant | models.Rule | None
    approvers: list[str]


def list_visible_tools(policy: snapshot.CenterSnapshot, actor: Actor) -> list[Tool]:
    """Return the tools that the actor may see, and the skills."""
    ids = set(select_visible(actor, models.Tool).values_list("pk", flat=True))
    return [tool for tool in policy.tools if tool.kind is ToolKind.TOOL and (tool.skill or tool.id in ids)]


def explain_call(member: models.User, name: str, arguments: Json | None, *, by: Actor) -> Explanation:
    """Without arguments, only the grants are asked. Rate limits are left out."""
    require_permission(by, "explain", member)
    policy, facts = snapshot.get_snapshot(), snapshot.build_facts()
    tool = find_tool_by_either_name(policy, name, list_visible_tools(policy, by))
    decision = decide(policy, DecisionRequest(Caller(member.pk), tool, arguments), facts)
    table: type[models.Grant | models.Rule] = models.Rule if isinstance(decision.source, Rule) else models.Grant
    source = table.objects.filter(pk=decision.source.id).first() if decision.source else None
    approvers = find_approver_ids(policy, tool, member.pk, facts) if tool and decision.approvals else set()
    return Explanation(decision, source, sorted(policy.members[approver].name for approver in approvers))


def build_role_matrix(
    policy: snapshot.CenterSnapshot, tools: list[Tool], roles: list[str]
) -> list[tuple[Tool, list[Decision]]]:
    """For each tool, what each role alone may do with it."""
    callers, facts = [build_role_preview(policy, role) for role in roles], snapshot.build_facts()
    return [
        (tool, [decide(alone, DecisionRequest(caller, tool), facts) for alone, caller in callers]) for tool in tools
    ]


def measure_tool_list(role: str | None, member_id: int = 0) -> ListSize:
    """Of one role or, without one, of all the member's."""
    view, caller = (
        build_role_preview(snapshot.get_snapshot(), role) if role else (snapshot.get_snapshot(), Caller(member_id))
    )
    listed = tool_lists.build_listings(view, replace(caller, is_local=False), None, snapshot.build_facts())[
        ToolKind.TOOL
    ]
    lengths = [len(tool.get("description") or "") for tool in listed]
    return ListSize(len(listed), sum(lengths), max(lengths))
