import pytest

from tests.parts.serving import Served
from tests.servers.bazaar import Bazaar


@pytest.fixture(params=[False, True], ids=["stateless-server", "session-server"])
def bazaar(request, center, stack):
    server = Bazaar(sessions_only=request.param)
    server.served = stack.enter_context(Served(server.http_app))
    server.settings = {"url": f"{server.served.url}/mcp", "sampling": True}
    center.add("bazaar", **server.settings)
    return server
