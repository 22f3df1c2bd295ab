"""Reading all that a server offers."""

from dataclasses import dataclass

from mcpcenter.policy.words import Catalog, Json, Kind
from mcpcenter.upstream.failure import Cause, Failure
from mcpcenter.upstream.pool import Pool

MOST_ITEMS = 5000
MOST_PAGES = 1000
LONGEST_NAME = 500


@dataclass(frozen=True, slots=True)
class Listing:
    capability: str
    method: str
    key: str
    name_key: str


LISTINGS = {Kind.TOOL: Listing("tools", "tools/list", "tools", "name")}


async def read_catalog(pool: Pool) -> Catalog:
    terms = await pool.connection(None).terms()
    catalog: Catalog = {}
    for kind, listing in LISTINGS.items():
        if listing.capability in terms.capabilities:
            await _read_pages(pool, kind, catalog)
    return catalog


async def _read_pages(pool: Pool, kind: Kind, catalog: Catalog) -> None:
    listing = LISTINGS[kind]
    params: Json = {}
    for _ in range(MOST_PAGES):
        page = await pool.request(None, listing.method, params, {})
        items = page.get(listing.key)
        if not isinstance(items, list):
            raise Failure(Cause.UNREADABLE, f"{listing.method} gave no list")
        for item in items:
            name = item.get(listing.name_key) if isinstance(item, dict) else None
            if isinstance(name, str) and 0 < len(name) <= LONGEST_NAME and "\0" not in name:
                catalog.setdefault((kind, name), item)
        if len(catalog) > MOST_ITEMS:
            raise Failure(Cause.TOO_MANY, f"{MOST_ITEMS} items")
        if not page.get("nextCursor"):
            return
        params = {"cursor": page["nextCursor"]}
    raise Failure(Cause.TOO_MANY, f"{MOST_PAGES} pages")
