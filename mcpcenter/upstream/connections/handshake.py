"""Agreeing on an era with a server, which the SDK does."""

from dataclasses import dataclass

from mcp.client._probe import negotiate_auto
from mcp.client.session import ClientSession
from mcp_types import ClientCapabilities, Implementation
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from mcpcenter.policy.types import Json
from mcpcenter.upstream.transports.streams import Dispatcher
from mcpcenter.version import VERSION

CENTER_INFO = {"name": "mcp-center", "version": VERSION}


@dataclass(frozen=True, slots=True)
class HandshakeResult:
    version: str
    capabilities: Json
    instructions: str | None

    @property
    def stateless(self) -> bool:
        return self.version in MODERN_PROTOCOL_VERSIONS


class _Session(ClientSession):
    """Declares what the host behind it can do, where the SDK would look at its own callbacks."""

    declared: Json

    def _build_capabilities(self, version: str) -> ClientCapabilities:
        return ClientCapabilities.model_validate(self.declared)


async def perform_handshake(dispatcher: Dispatcher, capabilities: Json, *, probe: bool) -> HandshakeResult:
    session = _Session(dispatcher=dispatcher, client_info=Implementation.model_validate(CENTER_INFO))
    session.declared = capabilities
    await (negotiate_auto(session) if probe else session.initialize())
    assert session.protocol_version and session.server_capabilities
    offered = session.server_capabilities.model_dump(by_alias=True, exclude_none=True)
    return HandshakeResult(session.protocol_version, offered, session.instructions)
