"""This module builds the matrix of which role may use which tool."""

from mcpcenter.policy.decide import decide
from mcpcenter.policy.decision import Decision, DecisionRequest
from mcpcenter.policy.snapshot import Tool
from mcpcenter.policy.what_if import build_role_preview
from mcpcenter.queries.policy_snapshot import snapshot


def build_role_matrix(
    policy: snapshot.CenterSnapshot, tools: list[Tool], roles: list[str]
) -> list[tuple[Tool, list[Decision]]]:
    """Return each tool with one decision for each role, made for a member who has only that role."""
    previews = [build_role_preview(policy, role) for role in roles]
    facts = snapshot.build_facts()
    matrix = []
    for tool in tools:
        decisions = [decide(preview, DecisionRequest(caller, tool), facts) for preview, caller in previews]
        matrix.append((tool, decisions))
    return matrix
