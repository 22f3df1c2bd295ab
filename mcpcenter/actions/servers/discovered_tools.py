"""This module stores the tools that a server was found to offer."""

from collections.abc import Iterable, Mapping

import msgspec

from audit.log import log_transaction
from mcpcenter.actions.servers.grade_patterns import finish_first_discovery, grade_by_patterns
from mcpcenter.actions.servers.name_confirmation import resolve_pending_names
from mcpcenter.actions.servers.tool_drafts import ToolKey, ToolsDraft, set_grade
from mcpcenter.models import Definition, Server
from mcpcenter.policy.tools.definition import hash_json
from mcpcenter.policy.types import Catalog, Json
from mcpcenter.queries.auth.actor import Actor

MAX_PROPOSED_TOOLS = 300
UNTIL_REVIEWED = "until reviewed"  # This stands in place of an expected fingerprint, so that no definition matches.


def store_catalog(server: Server, catalog: Catalog, *, by: Actor) -> None:
    """Store the catalog as all that the server offers now. A changed definition waits for review."""
    found = {key: _build_definition(body) for key, body in catalog.items()}
    if server.first_discovered_at and _is_stored_already(server, found):
        return  # This is nearly always so, and needs no lock.
    with log_transaction():
        stored = Server.objects.filter(pk=server.pk).first()
        if stored is None or stored.address != server.address:
            return  # What was found belongs to an address that is no longer this server's.
        draft = _draft_with_definitions(stored, found)
        for key, tool in draft.tools.items():
            if key not in found:
                tool.seen = None
        for key, definition in found.items():
            tool = draft.tools[key]
            tool.seen = definition
            tool.expected = tool.expected.replace(UNTIL_REVIEWED, "")
        offered = [draft.tools[key] for key in found]
        grade_by_patterns(stored, offered)
        for tool in offered:
            set_grade(tool, tool.grade)
        draft.find_changes().write("discovered", by=by)
        finish_first_discovery(stored)
        resolve_pending_names(stored, by=by)


def propose_tools(server: Server, catalog: Catalog, *, by: Actor) -> None:
    """Add the tools from a member's machine that were never seen before. Only a reviewer can accept them."""
    proposed = {key: _build_definition(catalog[key]) for key in _list_new_keys(server, catalog)}
    if not proposed:
        return  # This is nearly always so, and needs no lock.
    with log_transaction():
        found = {key: proposed[key] for key in _list_new_keys(server, proposed)}  # Others may have added some.
        draft = _draft_with_definitions(server, found)
        for key, definition in found.items():
            tool = draft.tools[key]
            tool.seen = definition
            tool.expected = tool.expected or UNTIL_REVIEWED
            set_grade(tool, tool.grade)
        draft.find_changes().write("discovered", by=by)
        resolve_pending_names(server, by=by)


def _list_new_keys(server: Server, keys: Iterable[ToolKey]) -> list[ToolKey]:
    """Return the keys of the tools that were never found, as many as the server has room for."""
    known = set(server.tools.exclude(seen=None, reviewed=None).values_list("kind", "name"))
    room = max(MAX_PROPOSED_TOOLS - len(known), 0)
    return [key for key in keys if key not in known][:room]


def _build_definition(body: Json) -> Definition:
    return Definition(fingerprint=hash_json(body), text=msgspec.json.encode(body).decode())


def _is_stored_already(server: Server, found: Mapping[ToolKey, Definition]) -> bool:
    stored = set(server.tools.exclude(seen=None).values_list("kind", "name", "seen"))
    return stored == {(kind, name, definition.pk) for (kind, name), definition in found.items()}


def _draft_with_definitions(server: Server, found: Mapping[ToolKey, Definition]) -> ToolsDraft:
    """Store the definitions, and return a draft of the server's tools that has a row for each."""
    Definition.objects.bulk_create(found.values(), ignore_conflicts=True, batch_size=200)
    draft = ToolsDraft(server)
    draft.add_found(found)
    return draft
