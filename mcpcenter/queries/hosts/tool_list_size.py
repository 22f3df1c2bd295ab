"""This module measures the list of tools that a host gets, to compare it with the limits of hosts."""

from mcpcenter.hosts.types import ListSize
from mcpcenter.policy.listing import tool_lists
from mcpcenter.policy.types import ToolKind
from mcpcenter.queries.hosts.host_configs import build_host_view
from mcpcenter.queries.policy_snapshot import snapshot


def measure_tool_list(role: str | None, member_id: int = 0) -> ListSize:
    """Return the size of one role's tool list or, without a role, that of all the member's tools."""
    policy, caller = build_host_view(role, member_id)
    listings = tool_lists.build_listings(policy, caller, None, snapshot.build_facts())
    lengths = [len(tool.get("description") or "") for tool in listings[ToolKind.TOOL]]
    return ListSize(len(lengths), sum(lengths), max(lengths))
