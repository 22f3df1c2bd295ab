"""This module decides whether a tool is unreviewed, active, reworded, suspended or gone."""

from mcpcenter.policy.tools.definition import Definition
from mcpcenter.policy.types import ToolState


def compute_tool_state(graded: bool, reviewed: Definition | None, seen: Definition | None) -> ToolState:
    """Return a tool's state from its reviewed definition and the one that its server lists now."""
    if seen is None:
        return ToolState.EXPECTED if graded and reviewed is None else ToolState.GONE
    if not graded or reviewed is None:
        return ToolState.UNREVIEWED
    if seen.why_unusable or reviewed.why_unusable:
        return ToolState.SUSPENDED
    if reviewed.fingerprint == seen.fingerprint:
        return ToolState.ACTIVE
    return ToolState.REWORDED if reviewed.structure_fingerprint == seen.structure_fingerprint else ToolState.SUSPENDED
