"""Reads all that a server offers: its tools, resources, templates, prompts and instructions."""

from dataclasses import dataclass

import msgspec
from mcp.shared.exceptions import MCPError
from mcp_types import METHOD_NOT_FOUND

from mcpcenter.policy.tools.definition import Definition
from mcpcenter.policy.types import Catalog, Json, ToolKind
from mcpcenter.upstream.connection_owner import DISCOVERY_OWNER
from mcpcenter.upstream.connections.pool import ConnectionPool
from mcpcenter.upstream.errors import ErrorCause, UpstreamError
from mcpcenter.upstream.request import Relay, UpstreamRequest

MAX_LIST_ITEMS = 5000
MAX_LIST_PAGES = 1000
MAX_LIST_BYTES = 32 << 20
MAX_NAME_LENGTH = 500


@dataclass(frozen=True, slots=True)
class ListMethod:
    """Describes the MCP method that lists one kind of item."""

    capability: str  # A server that declares this has the method.
    method: str
    key: str  # Where the result holds the items.
    name_key: str  # Where an item holds its name.


LIST_METHODS = {
    ToolKind.TOOL: ListMethod("tools", "tools/list", "tools", "name"),
    ToolKind.RESOURCE: ListMethod("resources", "resources/list", "resources", "uri"),
    ToolKind.TEMPLATE: ListMethod("resources", "resources/templates/list", "resourceTemplates", "uriTemplate"),
    ToolKind.PROMPT: ListMethod("prompts", "prompts/list", "prompts", "name"),
}


def build_discovery_request(pool: ConnectionPool, method: str = "", params: Json | None = None) -> UpstreamRequest:
    """Return a request that the center makes for itself. Without a method, it serves only to connect."""
    # Some servers list a tool only to a client that can do what the tool needs.
    relay = Relay()
    relay.capabilities = {"elicitation": {"form": {}, "url": {}}, "roots": {}}
    if pool.endpoint.sampling:
        relay.capabilities["sampling"] = {}
    return UpstreamRequest(DISCOVERY_OWNER, method, params or {}, relay)


async def read_catalog(pool: ConnectionPool) -> Catalog:
    """Return the definition of all that the server offers, by kind and name."""
    handshake = await pool.connect(build_discovery_request(pool))
    catalog: Catalog = {}
    if handshake.instructions:
        catalog[ToolKind.INSTRUCTIONS, ToolKind.INSTRUCTIONS.value] = {"description": handshake.instructions}
    for kind, list_method in LIST_METHODS.items():
        if list_method.capability not in handshake.capabilities:
            continue
        try:
            items = await _read_all_pages(pool, list_method)
        except MCPError as error:
            if kind is ToolKind.TOOL or error.code != METHOD_NOT_FOUND:
                raise UpstreamError(ErrorCause.UNREADABLE, f"{list_method.method}: {error.message}") from None
        else:
            catalog |= {(kind, name): item for name, item in items.items()}
    return catalog


async def _read_all_pages(pool: ConnectionPool, list_method: ListMethod) -> dict[str, Json]:
    """Return the items of one list by name. Leave out those without a usable name."""
    definitions: dict[str, Json] = {}
    params: Json = {}
    size = 0
    for _ in range(MAX_LIST_PAGES):
        page = await pool.request(build_discovery_request(pool, list_method.method, params))
        items = page.get(list_method.key)
        if not isinstance(items, list):
            raise UpstreamError(ErrorCause.UNREADABLE, f"{list_method.method} gave no list")
        for item in items:
            name = item.get(list_method.name_key) if isinstance(item, dict) else None
            if isinstance(name, str) and 0 < len(name) <= MAX_NAME_LENGTH and "\0" not in name:
                definitions.setdefault(name, Definition.from_untrusted(item).body)
                size += len(msgspec.json.encode(definitions[name]))
        if len(definitions) > MAX_LIST_ITEMS or size > MAX_LIST_BYTES:
            raise UpstreamError(ErrorCause.TOO_MANY, f"{MAX_LIST_ITEMS} {list_method.key}, {MAX_LIST_BYTES >> 20} MiB")
        cursor = page.get("nextCursor")
        if not cursor:
            return definitions
        if cursor == params.get("cursor"):  # The list would never end.
            break
        params = {"cursor": cursor}
    raise UpstreamError(ErrorCause.TOO_MANY, f"{MAX_LIST_PAGES} pages")
