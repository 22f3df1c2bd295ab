"""This module has a handler for each MCP method that the center answers from its policy or runs as a call."""

from collections.abc import Awaitable, Callable
from functools import partial

import msgspec
from mcp.shared.exceptions import MCPError
from mcp.shared.inbound import validate_mcp_param_headers

from mcpcenter.calls.tool_listing import build_listings
from mcpcenter.gateway import listening
from mcpcenter.gateway.request_context import RequestContext
from mcpcenter.policy.types import Json, ToolKind
from mcpcenter.upstream.catalog import LIST_METHODS

UNCACHED = {"ttlMs": 0, "cacheScope": "private"}


async def list_visible(kind: ToolKind, context: RequestContext, params: Json) -> Json:
    """List the tools, prompts, resources or templates that the caller may see."""
    snapshot = await context.service.authenticator.revalidate(context.caller, context.origin)
    result = {LIST_METHODS[kind].key: msgspec.Raw(build_listings(snapshot, context.caller, context.server)[kind])}
    return result | UNCACHED if context.channel.stateless else result


async def call_tool(context: RequestContext, params: Json) -> Json:
    """Call a tool, after checking that any arguments repeated in headers agree with the body."""
    arguments = params.get("arguments") or {}
    tool = context.service.snapshot.find_tool(ToolKind.TOOL, params["name"], context.server)
    checks_headers = context.channel.stateless and not context.caller.is_local
    if checks_headers and tool and tool.definition.has_header_arguments:
        schema = tool.definition.body["inputSchema"]
        if mismatch := validate_mcp_param_headers(schema, arguments, context.headers):
            raise MCPError(mismatch.code, mismatch.message)
    return await context.run_call(ToolKind.TOOL, params["name"], arguments, params)


async def get_prompt(context: RequestContext, params: Json) -> Json:
    return await context.run_call(ToolKind.PROMPT, params["name"], params.get("arguments") or {}, params)


async def read_resource(context: RequestContext, params: Json) -> Json:
    result = await context.run_call(ToolKind.RESOURCE, params["uri"], {"uri": params["uri"]}, params)
    if context.channel.stateless and "contents" in result:
        # Who may read it differs by caller, so no shared cache may keep it, whatever its server says.
        return UNCACHED | result | {"cacheScope": "private"}
    return result


async def complete(context: RequestContext, params: Json) -> Json:
    """Ask a prompt's or a template's server to complete an argument."""
    ref = params["ref"]
    kind, name = (ToolKind.PROMPT, ref["name"]) if ref["type"] == "ref/prompt" else (ToolKind.TEMPLATE, ref["uri"])
    arguments = {key: params[key] for key in ("argument", "context") if params.get(key)}
    return await context.run_call(kind, name, arguments, params, auxiliary_method="completion/complete")


async def set_log_level(context: RequestContext, params: Json) -> Json:
    assert context.channel.session
    context.channel.session.log_level = params["level"]
    return {}


HANDLERS: dict[str, Callable[[RequestContext, Json], Awaitable[Json]]] = {
    **{entry.method: partial(list_visible, kind) for kind, entry in LIST_METHODS.items()},
    "tools/call": call_tool,
    "prompts/get": get_prompt,
    "resources/read": read_resource,
    "completion/complete": complete,
    "logging/setLevel": set_log_level,
    "resources/subscribe": listening.subscribe,
    "resources/unsubscribe": listening.unsubscribe,
    "subscriptions/listen": listening.listen,
}
