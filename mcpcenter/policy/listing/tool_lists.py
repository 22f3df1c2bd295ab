"""The center's own tools, and which tools a list shows."""

from mcpcenter.policy.decide import list_usable_tools
from mcpcenter.policy.decision import Caller, Facts
from mcpcenter.policy.snapshot import Snapshot, Tool
from mcpcenter.policy.tools.name_matching import build_either_name_matcher
from mcpcenter.policy.types import Json, ToolKind

CONTINUE_TOOL, FIND_TOOL, CALL_TOOL = "center_continue", "center_find", "center_call"
RENAMED_KINDS = (ToolKind.TOOL, ToolKind.PROMPT)  # Resources keep their URIs everywhere, because results link to them.


def _build_definition(name: str, description: str, required: str, /, **properties: tuple[str, str]) -> Json:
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
    """In search mode, the tools that are listed all the same. None outside it."""
    token, member = snapshot.tokens.get(caller.token_id or 0), snapshot.members.get(caller.member_id)
    held = [role for role, until in (member.roles if member else {}).items() if facts.now < until]
    used = [
        role for role in held if caller.role in (None, role) and (not token or not token.roles or role in token.roles)
    ]
    pins = [snapshot.pins[role] for role in used if role in snapshot.pins]
    pins += [token.pins] if token and token.pins is not None else []
    return tuple(sorted({name for names in pins for name in names})) if pins else None


def get_listed_name(tool: Tool, server: str | None) -> str:
    return tool.exposed_name if tool.kind in RENAMED_KINDS and not server else tool.name


def list_visible_tools(snapshot: Snapshot, caller: Caller, server: str | None, facts: Facts) -> list[Tool]:
    return [tool for tool, _ in list_usable_tools(snapshot, caller, facts) if server in (None, tool.server.slug)]


def build_listings(snapshot: Snapshot, caller: Caller, server: str | None, facts: Facts) -> dict[ToolKind, list[Json]]:
    """Reviewed definitions, under the names of the address that the caller came to."""
    pins = list_pinned_tools(snapshot, caller, facts)
    shown = build_either_name_matcher(["*"] if pins is None else pins)
    found: dict[ToolKind, dict[str, Json]] = {kind: {} for kind in ToolKind}
    found[ToolKind.TOOL] = {
        name: body for name, body in BUILT_IN_TOOLS.items() if pins is not None or name == CONTINUE_TOOL
    }
    tools = list_visible_tools(snapshot, caller, server, facts)
    in_use = {tool.server.slug for tool in tools if tool.kind is not ToolKind.INSTRUCTIONS}
    for tool in tools:
        name = get_listed_name(tool, server)
        if tool.kind is ToolKind.INSTRUCTIONS:
            if tool.server.slug in in_use:
                found[tool.kind][tool.server.slug] = {
                    "server": tool.server.slug,
                    "text": tool.listed_definition["description"],
                }
        elif tool.kind is not ToolKind.TOOL or (
            shown.covers(tool.server.slug, tool.name, tool.exposed_name) and name not in BUILT_IN_TOOLS
        ):
            found[tool.kind].setdefault(
                name, tool.listed_definition | {"name": name} if tool.kind in RENAMED_KINDS else tool.listed_definition
            )
    return {kind: list(items.values()) for kind, items in found.items()}
