"""The protocol's official suite passes through the gateway."""

import subprocess

import pytest

from mcpcenter.gateway.endpoint import Gateway
from tests.support.hosts import SESSION_VERSION, STATELESS_VERSION
from tests.support.programs import require_node_program


# The stateless scenarios expect the server's own keys on its questions, and the session protocol has no such keys.
@pytest.mark.parametrize(
    ("protocol_version", "bazaar"),
    [(SESSION_VERSION, False), (SESSION_VERSION, True), (STATELESS_VERSION, False)],
    indirect=["bazaar"],
)
def test_every_required_scenario_passes(center, bazaar, protocol_version, monkeypatch, tmp_path):
    suite = require_node_program("conformance", oldest_node=22)
    serve = Gateway.__call__
    authorization = (b"authorization", f"Bearer {center.token('dev')}".encode())

    async def with_token(self, scope, *rest):  # The suite cannot send one.
        await serve(self, scope | {"headers": [*scope["headers"], authorization]}, *rest)

    monkeypatch.setattr(Gateway, "__call__", with_token)
    command = [suite, "server", "--url", f"{center.url}/servers/bazaar/mcp", "--requirements", protocol_version]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=200)
    assert run.returncode == 0, run.stdout[-6000:]
