"""Provides members' machines with the client on them, and hosts that start it."""

import pytest
from mcp import Client, StdioServerParameters

from tests.support.hosts import Host
from tests.support.member_machine import MemberMachine


@pytest.fixture
def make_machine(center, tmp_path):
    """Return a function that makes a member's machine with the client, signed in."""

    def make(user):
        machine = MemberMachine(tmp_path / user, center.url)
        machine.write("mcpcenter.pyz", center.http().get("/mcpcenter.pyz").content)
        machine.credential = center.api(user).post("/tokens/", json={"kind": "client"}).json()
        assert f"as {user}" in machine.run("login", "--token", stdin=machine.credential["token"]).stdout
        return machine

    return make


@pytest.fixture
def start_host(center, stack):
    """Return a function that connects the SDK, as a host, to one of the client's commands."""

    def start(machine, *arguments, **environment):
        program, *rest = machine.client(*arguments)
        client = Client(StdioServerParameters(command=program, args=rest, env=machine.env | environment), cache=None)
        return Host(center.portal, stack.enter_context(center.portal.wrap_async_context_manager(client)))

    return start
