"""This module defines the center's built-in tools, and builds the lists that hosts ask for."""

from mcpcenter.policy.decide import list_usable_tools
from mcpcenter.policy.decision import Caller, Facts
from mcpcenter.policy.snapshot import Snapshot, Tool
from mcpcenter.policy.tools.name_matching import build_either_name_matcher
from mcpcenter.policy.types import Json, ToolKind

CONTINUE_TOOL = "center_continue"
FIND_TOOL = "center_find"
CALL_TOOL = "center_call"
RENAMED_KINDS = (ToolKind.TOOL, ToolKind.PROMPT)  # Resources keep their URIs everywhere, because results link to them.


def _build_definition(name: str, description: str, required: str, /, **properties: tuple[str, str]) -> Json:
    """Return a built-in tool's definition. Each property is given as its type and its description."""
    described = {key: {"type": kind, "description": text} for key, (kind, text) in properties.items()}
    schema = {"type": "object", "properties": described, "required": [required]}
    return {"name": name, "description": description, "inputSchema": schema}


BUILT_IN_TOOLS = {
    CONTINUE_TOOL: _build_definition(
        CONTINUE_TOOL,
        "Continue a call that answered with a ticket: it waits for approval, is still running, or has more pages. "
        "Gives its result, or says what it still waits for. It never runs a call twice.",
        "ticket",
        ticket=("string", "The ticket's id."),
    ),
    FIND_TOOL: _build_definition(
        FIND_TOOL,
        "Many more tools are available than are listed. Find them by what they do, in English or Chinese. "
        "Gives their names and input schemas, for center_call.",
        "query",
        query=("string", "A few words, such as: refund an order"),
        limit=("integer", "How many to give: 5 by default, 20 at most."),
    )
    | {"annotations": {"readOnlyHint": True}},
    CALL_TOOL: _build_definition(
        CALL_TOOL,
        "Call a tool that center_find has found.",
        "name",
        name=("string", "The tool's name."),
        arguments=("object", "The tool's arguments."),
    ),
}


def list_pinned_tools(snapshot: Snapshot, caller: Caller, facts: Facts) -> tuple[str, ...] | None:
    """Return the names that are listed although the caller is in search mode, or None if they are not in it."""
    token = snapshot.tokens.get(caller.token_id or 0)
    member = snapshot.members.get(caller.member_id)
    memberships = member.roles if member else {}
    pin_lists = []
    for role, expires in memberships.items():
        is_allowed_by_token = not token or not token.roles or role in token.roles
        if role in snapshot.pins and facts.now < expires and caller.role in (None, role) and is_allowed_by_token:
            pin_lists.append(snapshot.pins[role])
    if token and token.pins is not None:
        pin_lists.append(token.pins)
    return tuple(sorted({name for names in pin_lists for name in names})) if pin_lists else None


def get_listed_name(tool: Tool, server: str | None) -> str:
    """Return the tool's name in a list. At one server's address, that is the server's own name."""
    return tool.exposed_name if tool.kind in RENAMED_KINDS and not server else tool.name


def list_visible_tools(snapshot: Snapshot, caller: Caller, server: str | None, facts: Facts) -> list[Tool]:
    """Return all that the caller may see, on one server or, if `server` is None, on all of them."""
    return [tool for tool, _ in list_usable_tools(snapshot, caller, facts) if server in (None, tool.server.slug)]


def build_listings(snapshot: Snapshot, caller: Caller, server: str | None, facts: Facts) -> dict[ToolKind, list[Json]]:
    """Return the reviewed definitions of each kind, named for the address that the caller came to."""
    pins = list_pinned_tools(snapshot, caller, facts)
    is_search_mode = pins is not None
    listed_names = build_either_name_matcher(["*"] if pins is None else pins)
    listings: dict[ToolKind, dict[str, Json]] = {kind: {} for kind in ToolKind}
    listings[ToolKind.TOOL] = {
        name: body for name, body in BUILT_IN_TOOLS.items() if is_search_mode or name == CONTINUE_TOOL
    }
    tools = list_visible_tools(snapshot, caller, server, facts)
    servers_in_use = {tool.server.slug for tool in tools if tool.kind is not ToolKind.INSTRUCTIONS}
    for tool in tools:
        slug = tool.server.slug
        if tool.kind is ToolKind.INSTRUCTIONS:
            if slug in servers_in_use:
                listings[tool.kind][slug] = {"server": slug, "text": tool.listed_definition["description"]}
            continue
        name = get_listed_name(tool, server)
        if tool.kind is ToolKind.TOOL and (
            name in BUILT_IN_TOOLS or not listed_names.covers(slug, tool.name, tool.exposed_name)
        ):
            continue
        definition = tool.listed_definition
        if tool.kind in RENAMED_KINDS:
            definition = definition | {"name": name}
        listings[tool.kind].setdefault(name, definition)
    return {kind: list(definitions.values()) for kind, definitions in listings.items()}
