"""The methods that the center answers from its policy, or passes to the path of a call."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from mcp.shared.exceptions import MCPError
from mcp.shared.inbound import validate_mcp_param_headers

from mcpcenter.calls import answers, path, record
from mcpcenter.calls.authentication import confirm
from mcpcenter.calls.call import Call
from mcpcenter.calls.listing import listing
from mcpcenter.calls.runtime import Runtime
from mcpcenter.gateway.exchange import Exchange
from mcpcenter.policy.decision import Caller
from mcpcenter.policy.words import Json, Kind

# Parameters that the center reads, in any spelling, are never passed on beside what it made of them.
READ_PARAMETERS = frozenset({"name", "arguments", "uri", "_meta", "task"})
HOP_META = ("io.modelcontextprotocol/", "mcpcenter/", "progressToken")


@dataclass(slots=True)
class Visit:
    runtime: Runtime
    caller: Caller
    server: str | None
    headers: dict[str, str]
    origin: Json
    stateless: bool
    exchange: Exchange


async def list_tools(visit: Visit, params: Json) -> Json:
    snapshot = await confirm(visit.runtime, visit.caller, visit.origin)
    result: Json = {"tools": listing(snapshot, visit.caller, Kind.TOOL, visit.server)}
    return result | {"ttlMs": 0, "cacheScope": "private"} if visit.stateless else result


async def call_tool(visit: Visit, params: Json) -> Json:
    arguments = params.get("arguments") or {}
    tool = visit.runtime.watcher.snapshot.find(Kind.TOOL, params["name"], visit.server)
    if visit.stateless and tool and tool.definition.has_header_arguments:
        schema = tool.definition.body["inputSchema"]
        if mismatch := validate_mcp_param_headers(schema, arguments, visit.headers):
            raise MCPError(mismatch.code, mismatch.message)
    return await _call(visit, Kind.TOOL, params["name"], arguments, params)


async def _call(visit: Visit, kind: Kind, name: str, arguments: Json, params: Json) -> Json:
    meta = params.get("_meta") or {}
    extras = {key: value for key, value in params.items() if key.casefold() not in READ_PARAMETERS}
    if own_meta := {key: value for key, value in meta.items() if not key.startswith(HOP_META)}:
        extras["_meta"] = own_meta
    origin = visit.origin | {"trace_id": record.trace_id(meta.get("traceparent") or visit.headers.get("traceparent"))}
    call = Call(visit.caller, kind, name, arguments, origin, visit.server, extras)
    return answers.unwrap(await path.run(visit.runtime, call, visit.exchange))


METHODS: dict[str, Callable[[Visit, Json], Awaitable[Json]]] = {"tools/list": list_tools, "tools/call": call_tool}
