"""The request that a call becomes for its server."""

import random
from urllib.parse import quote

from mcp.shared.inbound import mcp_param_headers, x_mcp_header_map

from mcpcenter.calls.call import Call, owner_of
from mcpcenter.calls.relay import host_capabilities
from mcpcenter.policy.snapshot import Tool
from mcpcenter.policy.words import Grade, Json, Kind
from mcpcenter.upstream.endpoint import Endpoint
from mcpcenter.upstream.errand import Errand, Relay

METHODS = {Kind.TOOL: "tools/call", Kind.PROMPT: "prompts/get"}
MEMBER_HEADER, APPROVAL_HEADER = "X-MCP-Center-Member", "X-MCP-Center-Approval"


def errand_for(call: Call, tool: Tool, endpoint: Endpoint, fields: Json, relay: Relay) -> Errand:
    if call.aside == "completion/complete":
        own = (
            {"type": "ref/prompt", "name": tool.name}
            if tool.kind is Kind.PROMPT
            else {"type": "ref/resource", "uri": tool.name}
        )
        params = call.arguments | {"ref": own}
    elif tool.kind in METHODS:
        params = {"name": tool.name, "arguments": call.arguments}
    else:
        params = {"uri": call.arguments["uri"]}
    # A caller's own `traceparent` goes on as it is.
    made = {"traceparent": f"00-{fields['trace_id']}-{random.getrandbits(64) | 1:016x}-01"}
    extras = call.extras | {"_meta": made | call.extras.get("_meta", {})}
    if "inputResponses" in extras:
        extras = extras | {"inputResponses": host_capabilities.screened(extras["inputResponses"], endpoint)}
    headers = {}
    if tool.definition.has_header_arguments:
        headers = mcp_param_headers(x_mcp_header_map(tool.definition.body["inputSchema"]), call.arguments)
    if endpoint.send_identity:
        headers[MEMBER_HEADER] = quote(fields["actor"], safe="@+")
        if "approvers" in fields:
            headers[APPROVAL_HEADER] = fields["ticket"]
    method = call.aside or METHODS.get(tool.kind, "resources/read")
    may_repeat = tool.grade is Grade.LOW and "approvers" not in fields
    return Errand(owner_of(call.caller), method, extras | params, relay, headers, may_repeat)
