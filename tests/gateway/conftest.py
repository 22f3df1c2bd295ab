"""These fixtures are shared by the tests of the gateway."""

import pytest

from tests.servers.full_protocol import FullProtocolServer
from tests.support.asgi_server import AsgiServer


@pytest.fixture(params=[False, True], ids=["stateless-server", "session-server"])
def bazaar(request, center, stack):
    """Register a server that uses every feature of the protocol, once stateless and once with sessions."""
    server = FullProtocolServer(sessions_only=request.param)
    server.served = stack.enter_context(AsgiServer(server.http_app))
    server.settings = {"url": f"{server.served.url}/mcp", "sampling": True}
    center.add("bazaar", **server.settings)
    return server
