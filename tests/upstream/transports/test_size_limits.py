"""Checks the limits on what servers send, with the center under a memory cap."""

import resource

import psutil
import pytest

from tests.servers.misbehaving import MISBEHAVING_SERVER, TOOLS

HEADROOM_BYTES = 768 << 20


@pytest.mark.long
def test_each_limit_is_refused_clearly_and_32_mib_passes(installed, shop):
    policy = shop.policy(
        url="", command=MISBEHAVING_SERVER, sandbox=False, tools=dict.fromkeys(TOOLS, "low"), max_result_chars=0
    )
    for slug in ("too-many", "endless"):
        policy["servers"][slug] = {"command": [*MISBEHAVING_SERVER, f"--{slug}"], "sandbox": False}
    installed.apply(policy)
    installed.env["MCPCENTER_WAIT_SECONDS"] = "60"
    center = psutil.Process(installed.serve().process.pid)
    center.rlimit(resource.RLIMIT_DATA, [center.memory_info().data + HEADROOM_BYTES] * 2)
    token = installed.token("dev")
    api = installed.api("admin")

    def call(tool, **arguments):
        reply = installed.post(installed.token("dev"), "tools/call", {"name": f"shop_{tool}", "arguments": arguments})
        return reply.json()["result"]["content"][0]["text"]

    assert len(call("big", size=32 << 20)) == 32 << 20
    assert "limit of 64 MiB" in call("big", size=65 << 20)
    assert "limit of 64 MiB" in call("endless_line")
    assert "2000000 brackets" in call("brackets")
    assert "limit of 5000 tools" in api.post("/servers/too-many/discover/").json()["problem"]
    assert "limit of 1000 pages" in api.post("/servers/endless/discover/").json()["problem"]
    endless = (b" " * 65536 for _ in range(200))
    assert (
        installed.http(token).post("/mcp", content=endless, headers={"Content-Type": "application/json"}).status_code
        == 413
    )
    assert call("echo", text="still here") == "still here"
