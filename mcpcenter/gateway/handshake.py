"""The requests that the SDK answers by itself: `initialize`, `server/discover` and `ping`."""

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


class _Center(Server[None]):
    def get_capabilities(self, *arguments: Any, **options: Any) -> ServerCapabilities:
        return ServerCapabilities.model_validate(CAPABILITIES)


@dataclass(frozen=True, slots=True)
class _Context:
    """All that these handlers read of the SDK's dispatch context."""

    request_id: int | str | None
    message_metadata: None = None


async def answer(visit: RequestContext, method: str, params: Json | None, version: str) -> Json:
    server = _Center(CENTER_INFO["name"], version=CENTER_INFO["version"], title="MCP Center")
    server.middleware.clear()
    server.instructions = build_instructions(visit.service.snapshot, visit.caller, visit.server)
    connection = Connection.from_envelope(version, None, None)
    context = cast(Any, _Context(visit.exchange.request_id))
    return await serve_one(server, context, method, params, connection=connection, lifespan_state=None)
