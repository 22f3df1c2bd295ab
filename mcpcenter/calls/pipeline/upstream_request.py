"""Builds the request that a call becomes for its server, with its trace context and identity headers."""

import random
from urllib.parse import quote

from mcp.shared.inbound import mcp_param_headers, x_mcp_header_map

from mcpcenter.calls.call import Call, get_connection_owner
from mcpcenter.calls.pipeline.context import CallContext
from mcpcenter.calls.relay.roots import remove_local_roots
from mcpcenter.policy.snapshot import Tool
from mcpcenter.policy.types import Json, ToolKind
from mcpcenter.upstream.endpoint import Endpoint
from mcpcenter.upstream.request import Relay, UpstreamRequest

METHODS_BY_NAME = {ToolKind.TOOL: "tools/call", ToolKind.PROMPT: "prompts/get"}  # The other kinds are read by URI.
MEMBER_HEADER = "X-MCP-Center-Member"
APPROVAL_HEADER = "X-MCP-Center-Approval"


def build_upstream_request(context: CallContext, endpoint: Endpoint, relay: Relay) -> UpstreamRequest:
    """Return the request for a call, in which the tool has its server's own name."""
    call = context.call
    method = call.auxiliary_method or METHODS_BY_NAME.get(context.tool.kind, "resources/read")
    params = _build_extra_params(call, endpoint) | _build_params(call, context.tool)
    return UpstreamRequest(
        get_connection_owner(call.caller), method, params, relay, _build_headers(context, endpoint), context.may_retry
    )


def _build_params(call: Call, tool: Tool) -> Json:
    if call.auxiliary_method == "completion/complete":
        if tool.kind is ToolKind.PROMPT:
            return call.arguments | {"ref": {"type": "ref/prompt", "name": tool.name}}
        return call.arguments | {"ref": {"type": "ref/resource", "uri": tool.name}}
    if tool.kind in METHODS_BY_NAME:
        return {"name": tool.name, "arguments": call.arguments}
    return {"uri": call.arguments["uri"]}


def _build_extra_params(call: Call, endpoint: Endpoint) -> Json:
    """Return the caller's other parameters, with a `traceparent` unless the caller has sent its own."""
    span_id = random.getrandbits(64) | 1
    meta = {"traceparent": f"00-{call.origin.trace_id}-{span_id:016x}-01"} | call.extra_params.get("_meta", {})
    params = call.extra_params | {"_meta": meta}
    if "inputResponses" in params:
        params["inputResponses"] = remove_local_roots(params["inputResponses"], endpoint)
    return params


def _build_headers(context: CallContext, endpoint: Endpoint) -> dict[str, str]:
    definition = context.tool.definition
    headers = {}
    if definition.has_header_arguments:
        headers = mcp_param_headers(x_mcp_header_map(definition.body["inputSchema"]), context.call.arguments)
    if endpoint.send_identity:
        member = context.snapshot.members[context.call.caller.member_id]
        headers[MEMBER_HEADER] = quote(member.name, safe="@+")
        if context.is_approved:
            headers[APPROVAL_HEADER] = context.ticket_id
    return headers
