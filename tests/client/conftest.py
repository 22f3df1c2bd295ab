import pytest
from mcp import Client, StdioServerParameters

from tests.support.hosts import Host
from tests.support.member_machine import MemberMachine


@pytest.fixture
def laptop_of(center, tmp_path):
    """A member's machine with the client, signed in."""

    def make(user):
        laptop = MemberMachine(tmp_path / user, center.url)
        laptop.write("mcpcenter.pyz", center.http().get("/mcpcenter.pyz").content)
        laptop.credential = center.api(user).post("/tokens/", json={"kind": "client"}).json()
        assert f"as {user}" in laptop.run("login", "--token", stdin=laptop.credential["token"]).stdout
        return laptop

    return make


@pytest.fixture
def through(center, stack):
    """The SDK's client as a host that starts one of the client's commands."""

    def start(laptop, *arguments, **environment):
        program, *rest = laptop.client(*arguments)
        client = Client(StdioServerParameters(command=program, args=rest, env=laptop.env | environment), cache=None)
        return Host(center.portal, stack.enter_context(center.portal.wrap_async_context_manager(client)))

    return start
