"""Todo."""

from dataclasses import replace

from mcpcenter.hosts.size_limits import ListSize
from mcpcenter.policy.decision import Caller
from mcpcenter.policy.listing import tool_lists
from mcpcenter.policy.types import ToolKind
from mcpcenter.policy.what_if import build_role_preview
from mcpcenter.queries.policy_snapshot import snapshot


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
