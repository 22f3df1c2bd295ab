"""Reading all that a server offers."""

from dataclasses import dataclass

import msgspec
from mcp.shared.exceptions import MCPError
from mcp_types import METHOD_NOT_FOUND

from mcpcenter.policy.definition import Definition
from mcpcenter.policy.words import Catalog, Json, Kind
from mcpcenter.upstream.errand import Errand, Relay
from mcpcenter.upstream.failure import Cause, Failure
from mcpcenter.upstream.pool import Pool

MOST_ITEMS = 5000
MOST_PAGES = 1000
LARGEST_LIST = 32 << 20
LONGEST_NAME = 500
DISCOVERER = 0  # An owner that is no token.


@dataclass(frozen=True, slots=True)
class Listing:
    capability: str
    method: str
    key: str
    name_key: str


LISTINGS = {
    Kind.TOOL: Listing("tools", "tools/list", "tools", "name"),
    Kind.RESOURCE: Listing("resources", "resources/list", "resources", "uri"),
    Kind.TEMPLATE: Listing("resources", "resources/templates/list", "resourceTemplates", "uriTemplate"),
    Kind.PROMPT: Listing("prompts", "prompts/list", "prompts", "name"),
}


def discovery_errand(pool: Pool, method: str = "", params: Json | None = None) -> Errand:
    # Some servers list a tool only to a client that can do what the tool needs.
    relay = Relay()
    relay.capabilities = {"elicitation": {"form": {}, "url": {}}, "roots": {}}
    if pool.endpoint.sampling:
        relay.capabilities["sampling"] = {}
    return Errand(DISCOVERER, method, params or {}, relay)


async def read_catalog(pool: Pool) -> Catalog:
    terms = await pool.terms(discovery_errand(pool))
    catalog: Catalog = {}
    if terms.instructions:
        catalog[Kind.INSTRUCTIONS, Kind.INSTRUCTIONS.value] = {"description": terms.instructions}
    for kind, listing in LISTINGS.items():
        try:
            if listing.capability in terms.capabilities:
                catalog |= {(kind, name): item for name, item in (await _read_pages(pool, listing)).items()}
        except MCPError as error:
            if kind is Kind.TOOL or error.code != METHOD_NOT_FOUND:
                raise Failure(Cause.UNREADABLE, f"{listing.method}: {error.message}") from None
    return catalog


async def _read_pages(pool: Pool, listing: Listing) -> dict[str, Json]:
    found: dict[str, Json] = {}
    params: Json = {}
    size = 0
    for _ in range(MOST_PAGES):
        page = await pool.request(discovery_errand(pool, listing.method, params))
        items = page.get(listing.key)
        if not isinstance(items, list):
            raise Failure(Cause.UNREADABLE, f"{listing.method} gave no list")
        for item in items:
            name = item.get(listing.name_key) if isinstance(item, dict) else None
            if isinstance(name, str) and 0 < len(name) <= LONGEST_NAME and "\0" not in name:
                found.setdefault(name, Definition.within_limits(item).body)
                size += len(msgspec.json.encode(found[name]))
        if len(found) > MOST_ITEMS or size > LARGEST_LIST:
            raise Failure(Cause.TOO_MANY, f"{MOST_ITEMS} {listing.key}, {LARGEST_LIST >> 20} MiB")
        if not page.get("nextCursor"):
            return found
        if params == (params := {"cursor": page["nextCursor"]}):
            break
    raise Failure(Cause.TOO_MANY, f"{MOST_PAGES} pages")
