"""What a caller sees, and finding tools among it."""

import msgspec
from django.utils.translation import gettext as _

from mcpcenter.calls.language import activate_member_language
from mcpcenter.policy import builtins
from mcpcenter.policy.decide import standing_of
from mcpcenter.policy.decision import Caller
from mcpcenter.policy.ranking import rank
from mcpcenter.policy.words import Json, Kind
from mcpcenter.queries.snapshot import Snapshot, facts

USUALLY_FOUND, MOST_FOUND = 5, 20


def build_listings(snapshot: Snapshot, caller: Caller, server: str | None) -> dict[Kind, bytes]:
    """Each kind's list as JSON. Callers with the same standing share one."""
    now = facts()
    key = (standing_of(snapshot, caller, now), builtins.pinned(snapshot, caller, now), server)
    if (known := snapshot.listings.get(key)) is None:
        lists = builtins.lists(snapshot, caller, server, now)
        known = snapshot.listings[key] = {kind: msgspec.json.encode(items) for kind, items in lists.items()}
    return known


def build_instructions(snapshot: Snapshot, caller: Caller, server: str | None) -> str | None:
    parts = msgspec.json.decode(build_listings(snapshot, caller, server)[Kind.INSTRUCTIONS])
    return "\n\n".join(part["text"] if server else f"# {part['server']}\n\n{part['text']}" for part in parts) or None


def find(snapshot: Snapshot, caller: Caller, server: str | None, arguments: Json) -> Json:
    activate_member_language(snapshot, caller.member_id)  # It runs in a thread.
    tools = [tool for tool in builtins.offered(snapshot, caller, server, facts()) if tool.kind is Kind.TOOL]
    limit = min(max(int(arguments.get("limit", USUALLY_FOUND)), 1), MOST_FOUND)
    found = [
        {"name": builtins.name_at(tool, server), "grade": tool.grade}
        | {key: tool.shown[key] for key in ("description", "inputSchema") if key in tool.shown}
        for tool in rank(arguments["query"], tools)[:limit]
    ]
    servers = ", ".join(sorted({tool.server.slug for tool in tools})) or "-"
    nothing = _("No tool matches. Try other words, or a server's name: %(servers)s") % {"servers": servers}
    return {
        "result": {"content": [{"type": "text", "text": msgspec.json.encode(found).decode() if found else nothing}]}
    }
