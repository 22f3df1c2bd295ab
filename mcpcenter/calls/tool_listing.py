"""Lists the tools, resources and prompts that a caller may see, and searches them for `center_find`."""

import msgspec
from django.utils.translation import gettext as _

from mcpcenter.calls.language import activate_member_language
from mcpcenter.policy.decide import build_visibility_key
from mcpcenter.policy.decision import Caller
from mcpcenter.policy.listing import tool_lists
from mcpcenter.policy.listing.tool_search import rank_tools
from mcpcenter.policy.snapshot import Tool
from mcpcenter.policy.types import Json, ToolKind
from mcpcenter.queries.policy_snapshot.snapshot import CenterSnapshot, build_facts

DEFAULT_SEARCH_RESULTS = 5
MAX_SEARCH_RESULTS = 20


def build_listings(snapshot: CenterSnapshot, caller: Caller, server: str | None) -> dict[ToolKind, bytes]:
    """Return each kind's list as JSON. Callers who see the same share one cached copy."""
    now = build_facts()
    key = (build_visibility_key(snapshot, caller, now), tool_lists.list_pinned_tools(snapshot, caller, now), server)
    listings = snapshot.listings.get(key)
    if listings is None:
        lists = tool_lists.build_listings(snapshot, caller, server, now)
        listings = {kind: msgspec.json.encode(items) for kind, items in lists.items()}
        snapshot.listings[key] = listings
    return listings


def build_instructions(snapshot: CenterSnapshot, caller: Caller, server: str | None) -> str | None:
    """Return the instructions of the caller's servers as one text, or None if they have none."""
    parts = msgspec.json.decode(build_listings(snapshot, caller, server)[ToolKind.INSTRUCTIONS])
    sections = [part["text"] if server else f"# {part['server']}\n\n{part['text']}" for part in parts]
    return "\n\n".join(sections) or None


def search_tools(snapshot: CenterSnapshot, caller: Caller, server: str | None, arguments: Json) -> Json:
    """Answer `center_find` with the caller's tools that best match its query."""
    activate_member_language(snapshot, caller.member_id)  # This runs in a thread of its own.
    tools = [
        tool
        for tool in tool_lists.list_visible_tools(snapshot, caller, server, build_facts())
        if tool.kind is ToolKind.TOOL
    ]
    limit = min(max(int(arguments.get("limit", DEFAULT_SEARCH_RESULTS)), 1), MAX_SEARCH_RESULTS)
    matches = [_describe_match(tool, server) for tool in rank_tools(arguments["query"], tools)[:limit]]
    if matches:
        text = msgspec.json.encode(matches).decode()
    else:
        servers = ", ".join(sorted({tool.server.slug for tool in tools})) or "-"
        text = _("No tool matches. Try other words, or a server's name: %(servers)s") % {"servers": servers}
    return {"result": {"content": [{"type": "text", "text": text}]}}


def _describe_match(tool: Tool, server: str | None) -> Json:
    definition = {
        key: tool.listed_definition[key] for key in ("description", "inputSchema") if key in tool.listed_definition
    }
    return {"name": tool_lists.get_listed_name(tool, server), "grade": tool.grade} | definition
