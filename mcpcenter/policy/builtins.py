"""The center's own tools, and which tools a list shows."""

from mcpcenter.policy.decide import usable_tools
from mcpcenter.policy.decision import Caller, Facts
from mcpcenter.policy.snapshot import Snapshot, Tool
from mcpcenter.policy.tool_names import either_name
from mcpcenter.policy.words import Json, Kind

CONTINUE, FIND, CALL = "center_continue", "center_find", "center_call"
NAMED = (Kind.TOOL, Kind.PROMPT)  # Resources keep their URIs everywhere, because results link to them.


def _tool(name: str, description: str, required: str, /, **properties: tuple[str, str]) -> Json:
    described = {key: {"type": kind, "description": text} for key, (kind, text) in properties.items()}
    schema = {"type": "object", "properties": described, "required": [required]}
    return {"name": name, "description": description, "inputSchema": schema}


BUILT_IN = {
    CONTINUE: _tool(
        CONTINUE,
        "Continue a call that answered with a ticket: it waits for approval, is still running, or has more pages. "
        "Gives its result, or says what it still waits for. It never runs a call twice.",
        "ticket",
        ticket=("string", "The ticket's id."),
    ),
    FIND: _tool(
        FIND,
        "Many more tools are available than are listed. Find them by what they do, in English or Chinese. "
        "Gives their names and input schemas, for center_call.",
        "query",
        query=("string", "A few words, such as: refund an order"),
        limit=("integer", "How many to give: 5 by default, 20 at most."),
    )
    | {"annotations": {"readOnlyHint": True}},
    CALL: _tool(
        CALL,
        "Call a tool that center_find has found.",
        "name",
        name=("string", "The tool's name."),
        arguments=("object", "The tool's arguments."),
    ),
}


def pinned(snapshot: Snapshot, caller: Caller, facts: Facts) -> tuple[str, ...] | None:
    """In search mode, the tools that are listed all the same. None outside it."""
    token, member = snapshot.tokens.get(caller.token_id or 0), snapshot.members.get(caller.member_id)
    held = [role for role, until in (member.roles if member else {}).items() if facts.now < until]
    used = [
        role for role in held if caller.role in (None, role) and (not token or not token.roles or role in token.roles)
    ]
    pins = [snapshot.pins[role] for role in used if role in snapshot.pins]
    pins += [token.pins] if token and token.pins is not None else []
    return tuple(sorted({name for names in pins for name in names})) if pins else None


def name_at(tool: Tool, server: str | None) -> str:
    return tool.exposed_name if tool.kind in NAMED and not server else tool.name


def offered(snapshot: Snapshot, caller: Caller, server: str | None, facts: Facts) -> list[Tool]:
    return [tool for tool, _ in usable_tools(snapshot, caller, facts) if server in (None, tool.server.slug)]


def lists(snapshot: Snapshot, caller: Caller, server: str | None, facts: Facts) -> dict[Kind, list[Json]]:
    """Reviewed definitions, under the names of the address that the caller came to."""
    pins = pinned(snapshot, caller, facts)
    shown = either_name(["*"] if pins is None else pins)
    found: dict[Kind, dict[str, Json]] = {kind: {} for kind in Kind}
    found[Kind.TOOL] = {name: body for name, body in BUILT_IN.items() if pins is not None or name == CONTINUE}
    tools = offered(snapshot, caller, server, facts)
    in_use = {tool.server.slug for tool in tools if tool.kind is not Kind.INSTRUCTIONS}
    for tool in tools:
        name = name_at(tool, server)
        if tool.kind is Kind.INSTRUCTIONS:
            if tool.server.slug in in_use:
                found[tool.kind][tool.server.slug] = {"server": tool.server.slug, "text": tool.shown["description"]}
        elif tool.kind is not Kind.TOOL or (
            shown.covers(tool.server.slug, tool.name, tool.exposed_name) and name not in BUILT_IN
        ):
            found[tool.kind].setdefault(name, tool.shown | {"name": name} if tool.kind in NAMED else tool.shown)
    return {kind: list(items.values()) for kind, items in found.items()}
