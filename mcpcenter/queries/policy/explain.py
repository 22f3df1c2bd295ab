"""This module explains why a call would be allowed, held or refused."""

from dataclasses import dataclass

from mcpcenter import models
from mcpcenter.policy.approvers import find_approver_ids
from mcpcenter.policy.decide import decide
from mcpcenter.policy.decision import Caller, Decision, DecisionRequest
from mcpcenter.policy.snapshot import Rule
from mcpcenter.policy.types import Json
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.auth.permissions import Verb, require_permission
from mcpcenter.queries.policy.tool_lookup import find_tool_by_either_name, list_visible_tools
from mcpcenter.queries.policy_snapshot import snapshot


@dataclass(frozen=True, slots=True)
class Explanation:
    """An explanation is a decision, the grant or rule that made it, and the names of who could approve the call."""

    decision: Decision
    source: models.Grant | models.Rule | None
    approvers: list[str]


def explain_call(member: models.User, name: str, arguments: Json | None, *, by: Actor) -> Explanation:
    """Decide a member's call without making it.

    Without arguments, only the grants are checked and not the rules. Rate limits are never checked.
    """
    require_permission(by, Verb.EXPLAIN, member)
    policy = snapshot.get_snapshot()
    facts = snapshot.build_facts()
    tool = find_tool_by_either_name(policy, name, list_visible_tools(policy, by))
    decision = decide(policy, DecisionRequest(Caller(member.pk), tool, arguments), facts)
    table: type[models.Grant | models.Rule] = models.Rule if isinstance(decision.source, Rule) else models.Grant
    source = table.objects.filter(pk=decision.source.id).first() if decision.source else None
    approvers = find_approver_ids(policy, tool, member.pk, facts) if tool and decision.approvals else set()
    return Explanation(decision, source, sorted(policy.members[approver].name for approver in approvers))
