"""What a caller sees: reviewed definitions, under the names of the address that it came to."""

from mcpcenter.calls.answers import CONTINUE_TOOL
from mcpcenter.policy.decide import usable_tools
from mcpcenter.policy.decision import Caller
from mcpcenter.policy.names import CONTINUE
from mcpcenter.policy.words import Json, Kind
from mcpcenter.queries.snapshot import Snapshot, facts


def listing(snapshot: Snapshot, caller: Caller, kind: Kind, server: str | None) -> list[Json]:
    listed = [CONTINUE_TOOL] if kind is Kind.TOOL else []
    for tool, _decision in usable_tools(snapshot, caller, facts()):
        name = tool.name if server else tool.exposed_name
        if tool.kind is kind and server in (None, tool.server.slug) and name != CONTINUE:
            listed.append(tool.definition.body | {"name": name})
    return listed
