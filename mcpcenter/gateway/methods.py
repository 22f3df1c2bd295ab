"""The methods that the center answers from its policy, or passes to the path of a call."""

from collections.abc import Awaitable, Callable
from functools import partial

import msgspec
from mcp.shared.exceptions import MCPError
from mcp.shared.inbound import validate_mcp_param_headers

from mcpcenter.calls.tool_listing import build_listings
from mcpcenter.gateway import streams
from mcpcenter.gateway.request_context import RequestContext
from mcpcenter.policy.types import Json, ToolKind
from mcpcenter.upstream.catalog import LIST_METHODS

UNCACHED = {"ttlMs": 0, "cacheScope": "private"}


async def list_all(kind: ToolKind, visit: RequestContext, params: Json) -> Json:
    snapshot = await visit.service.authenticator.revalidate(visit.caller, visit.origin)
    result = {LIST_METHODS[kind].key: msgspec.Raw(build_listings(snapshot, visit.caller, visit.server)[kind])}
    return result | UNCACHED if visit.exchange.stateless else result


async def call_tool(visit: RequestContext, params: Json) -> Json:
    arguments = params.get("arguments") or {}
    tool = visit.service.snapshot.find_tool(ToolKind.TOOL, params["name"], visit.server)
    if visit.exchange.stateless and tool and tool.definition.has_header_arguments and not visit.caller.is_local:
        schema = tool.definition.body["inputSchema"]
        if mismatch := validate_mcp_param_headers(schema, arguments, visit.headers):
            raise MCPError(mismatch.code, mismatch.message)
    return await visit.call(ToolKind.TOOL, params["name"], arguments, params)


async def get_prompt(visit: RequestContext, params: Json) -> Json:
    return await visit.call(ToolKind.PROMPT, params["name"], params.get("arguments") or {}, params)


async def read_resource(visit: RequestContext, params: Json) -> Json:
    result = await visit.call(ToolKind.RESOURCE, params["uri"], {"uri": params["uri"]}, params)
    # Who may read it differs by caller, so no shared cache may keep it, whatever its server says.
    return (
        UNCACHED | result | {"cacheScope": "private"} if visit.exchange.stateless and "contents" in result else result
    )


async def complete(visit: RequestContext, params: Json) -> Json:
    ref = params["ref"]
    kind, name = (ToolKind.PROMPT, ref["name"]) if ref["type"] == "ref/prompt" else (ToolKind.TEMPLATE, ref["uri"])
    asked = {key: params[key] for key in ("argument", "context") if params.get(key)}
    return await visit.call(kind, name, asked, params, auxiliary_method="completion/complete")


async def set_log_level(visit: RequestContext, params: Json) -> Json:
    assert visit.exchange.session
    visit.exchange.session.log_level = params["level"]
    return {}


METHODS: dict[str, Callable[[RequestContext, Json], Awaitable[Json]]] = {
    **{entry.method: partial(list_all, kind) for kind, entry in LIST_METHODS.items()},
    "tools/call": call_tool,
    "prompts/get": get_prompt,
    "resources/read": read_resource,
    "completion/complete": complete,
    "logging/setLevel": set_log_level,
    "resources/subscribe": streams.subscribe,
    "resources/unsubscribe": streams.unsubscribe,
    "subscriptions/listen": streams.listen,
}
