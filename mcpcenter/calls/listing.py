"""What a caller sees: reviewed definitions, under the names of the address that it came to."""

import msgspec

from mcpcenter.calls.answers import CONTINUE_TOOL
from mcpcenter.policy.decide import standing_of, usable_tools
from mcpcenter.policy.decision import Caller
from mcpcenter.policy.names import CONTINUE
from mcpcenter.policy.words import Json, Kind
from mcpcenter.queries.snapshot import Snapshot, facts

NAMED = (Kind.TOOL, Kind.PROMPT)  # Resources keep their URIs everywhere, because results link to them.


def listing(snapshot: Snapshot, caller: Caller, server: str | None) -> dict[Kind, bytes]:
    """Each kind's list as JSON. Callers with the same standing share one."""
    key = (standing_of(snapshot, caller, facts()), server)
    if (known := snapshot.listings.get(key)) is None:
        lists: dict[Kind, dict[str, Json]] = {kind: {} for kind in Kind}
        lists[Kind.TOOL][CONTINUE] = CONTINUE_TOOL
        for tool, _decision in usable_tools(snapshot, caller, facts()):
            if server in (None, tool.server.slug):
                name = tool.exposed_name if tool.kind in NAMED and not server else tool.name
                body = tool.definition.body
                lists[tool.kind].setdefault(name, body | {"name": name} if tool.kind in NAMED else body)
        known = snapshot.listings[key] = {
            kind: msgspec.json.encode(list(items.values())) for kind, items in lists.items()
        }
    return known
