"""Reading all that a server offers."""

from dataclasses import dataclass

import msgspec
from mcp.shared.exceptions import MCPError
from mcp_types import METHOD_NOT_FOUND

from mcpcenter.policy.tools.definition import Definition
from mcpcenter.policy.types import Catalog, Json, ToolKind
from mcpcenter.upstream.connections.pool import ConnectionPool
from mcpcenter.upstream.errors import ErrorCause, UpstreamError
from mcpcenter.upstream.request import Relay, UpstreamRequest

MAX_LIST_ITEMS = 5000
MAX_LIST_PAGES = 1000
MAX_LIST_BYTES = 32 << 20
MAX_NAME_LENGTH = 500
DISCOVERER = 0  # An owner that is no token.


@dataclass(frozen=True, slots=True)
class ListMethod:
    capability: str
    method: str
    key: str
    name_key: str


LIST_METHODS = {
    ToolKind.TOOL: ListMethod("tools", "tools/list", "tools", "name"),
    ToolKind.RESOURCE: ListMethod("resources", "resources/list", "resources", "uri"),
    ToolKind.TEMPLATE: ListMethod("resources", "resources/templates/list", "resourceTemplates", "uriTemplate"),
    ToolKind.PROMPT: ListMethod("prompts", "prompts/list", "prompts", "name"),
}


def build_discovery_request(pool: ConnectionPool, method: str = "", params: Json | None = None) -> UpstreamRequest:
    # Some servers list a tool only to a client that can do what the tool needs.
    relay = Relay()
    relay.capabilities = {"elicitation": {"form": {}, "url": {}}, "roots": {}}
    if pool.endpoint.sampling:
        relay.capabilities["sampling"] = {}
    return UpstreamRequest(DISCOVERER, method, params or {}, relay)


async def read_catalog(pool: ConnectionPool) -> Catalog:
    terms = await pool.connect(build_discovery_request(pool))
    catalog: Catalog = {}
    if terms.instructions:
        catalog[ToolKind.INSTRUCTIONS, ToolKind.INSTRUCTIONS.value] = {"description": terms.instructions}
    for kind, listing in LIST_METHODS.items():
        try:
            if listing.capability in terms.capabilities:
                catalog |= {(kind, name): item for name, item in (await _read_pages(pool, listing)).items()}
        except MCPError as error:
            if kind is ToolKind.TOOL or error.code != METHOD_NOT_FOUND:
                raise UpstreamError(ErrorCause.UNREADABLE, f"{listing.method}: {error.message}") from None
    return catalog


async def _read_pages(pool: ConnectionPool, listing: ListMethod) -> dict[str, Json]:
    found: dict[str, Json] = {}
    params: Json = {}
    size = 0
    for _ in range(MAX_LIST_PAGES):
        page = await pool.request(build_discovery_request(pool, listing.method, params))
        items = page.get(listing.key)
        if not isinstance(items, list):
            raise UpstreamError(ErrorCause.UNREADABLE, f"{listing.method} gave no list")
        for item in items:
            name = item.get(listing.name_key) if isinstance(item, dict) else None
            if isinstance(name, str) and 0 < len(name) <= MAX_NAME_LENGTH and "\0" not in name:
                found.setdefault(name, Definition.from_untrusted(item).body)
                size += len(msgspec.json.encode(found[name]))
        if len(found) > MAX_LIST_ITEMS or size > MAX_LIST_BYTES:
            raise UpstreamError(ErrorCause.TOO_MANY, f"{MAX_LIST_ITEMS} {listing.key}, {MAX_LIST_BYTES >> 20} MiB")
        if not page.get("nextCursor"):
            return found
        if params == (params := {"cursor": page["nextCursor"]}):
            break
    raise UpstreamError(ErrorCause.TOO_MANY, f"{MAX_LIST_PAGES} pages")
