"""Agrees on a protocol version with a server, by way of the SDK."""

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
    """Holds the protocol version that was agreed on, with what the server said about itself."""

    version: str
    capabilities: Json
    instructions: str | None

    @property
    def is_stateless(self) -> bool:
        """Return whether the protocol version is one without sessions."""
        return self.version in MODERN_PROTOCOL_VERSIONS


class _HostSession(ClientSession):
    """Declares the capabilities of a host, where the SDK would derive them from its own callbacks."""

    host_capabilities: Json

    def _build_capabilities(self, version: str) -> ClientCapabilities:
        return ClientCapabilities.model_validate(self.host_capabilities)


async def perform_handshake(dispatcher: Dispatcher, capabilities: Json, *, probe: bool) -> HandshakeResult:
    """Introduce the center as a client with `capabilities`. With `probe`, try a stateless protocol version first."""
    session = _HostSession(dispatcher=dispatcher, client_info=Implementation.model_validate(CENTER_INFO))
    session.host_capabilities = capabilities
    if probe:
        await negotiate_auto(session)
    else:
        await session.initialize()
    assert session.protocol_version and session.server_capabilities
    server_capabilities = session.server_capabilities.model_dump(by_alias=True, exclude_none=True)
    return HandshakeResult(session.protocol_version, server_capabilities, session.instructions)
