"""Todo."""

from mcpcenter.policy.decide import decide
from mcpcenter.policy.decision import Decision, DecisionRequest
from mcpcenter.policy.snapshot import Tool
from mcpcenter.policy.what_if import build_role_preview
from mcpcenter.queries.policy_snapshot import snapshot


def build_role_matrix(
    policy: snapshot.CenterSnapshot, tools: list[Tool], roles: list[str]
) -> list[tuple[Tool, list[Decision]]]:
    """For each tool, what each role alone may do with it."""
    callers, facts = [build_role_preview(policy, role) for role in roles], snapshot.build_facts()
    return [
        (tool, [decide(alone, DecisionRequest(caller, tool), facts) for alone, caller in callers]) for tool in tools
    ]
