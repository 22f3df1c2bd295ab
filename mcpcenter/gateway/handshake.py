"""This module has the SDK answer the requests that it can by itself: `initialize`, `server/discover` and `ping`."""

from dataclasses import dataclass
from typing import Any, cast

from mcp.server.connection import Connection
from mcp.server.lowlevel.server import Server
from mcp.server.runner import serve_one
from mcp_types import ServerCapabilities

from mcpcenter.calls.tool_listing import build_instructions
from mcpcenter.gateway.request_context import RequestContext
from mcpcenter.policy.types import Json
from mcpcenter.upstream.connections.handshake import CENTER_INFO

CAPABILITIES: Json = {
    "tools": {"listChanged": True},
    "resources": {"listChanged": True, "subscribe": True},
    "prompts": {"listChanged": True},
    "completions": {},
    "logging": {},
}


class _CenterServer(Server[None]):
    """This SDK server announces the center's capabilities, though it has none of the handlers for them."""

    def get_capabilities(self, *arguments: Any, **options: Any) -> ServerCapabilities:
        return ServerCapabilities.model_validate(CAPABILITIES)


@dataclass(frozen=True, slots=True)
class _DispatchContext:
    """This holds all that these handlers read of the SDK's dispatch context."""

    request_id: int | str | None
    message_metadata: None = None


async def handle_request(context: RequestContext, method: str, params: Json | None, version: str) -> Json:
    """Return the SDK's result for a method that the gateway has no handler for, or raise its error."""
    server = _CenterServer(CENTER_INFO["name"], version=CENTER_INFO["version"], title="MCP Center")
    server.middleware.clear()
    server.instructions = build_instructions(context.service.snapshot, context.caller, context.server)
    connection = Connection.from_envelope(version, None, None)
    dispatch_context = cast(Any, _DispatchContext(context.channel.request_id))
    return await serve_one(server, dispatch_context, method, params, connection=connection, lifespan_state=None)
