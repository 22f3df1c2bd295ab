"""The commands work as real processes, explain what is wrong, and stop cleanly."""

import json
import signal
import stat

import psutil
import pytest

from tests.servers.misbehaving import MISBEHAVING_SERVER
from tests.servers.shop import Shop
from tests.support.asgi_server import AsgiServer
from tests.support.processes import is_alive, wait_for_descendant
from tests.support.programs import require_sandbox
from tests.support.waiting import wait_until


@pytest.mark.from_nothing
def test_the_commands_work_on_an_empty_directory_without_serve(installed, tmp_path):
    assert "intact: 0 events" in installed.output("verify_audit")
    assert stat.S_IMODE((installed.data / "master.key").stat().st_mode) == 0o600
    assert installed.output("secret", "key", stdin="\ufeffvalue\r\n") == "Stored key.\n"
    (tmp_path / "center.yaml").write_text("users:\n  dev: {}\nrolls: {}\n")
    refused = installed.run("apply", "center.yaml")
    assert refused.returncode == 1 and "center.yaml, line 3" in refused.stderr
    assert installed.apply({"users": {"dev": {}}}) == "+ user dev\n"
    assert installed.output("token", "dev").count("\n") == 1
    assert 'Did you mean "dev"' in installed.run("token", "devv").stderr
    assert "is empty" in installed.run("apply", "-", "--prune").stderr
    installed.env |= {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    installed.apply({"users": {"张三": {}}})
    assert "dev: {}\n  张三: {}" in installed.output("export")


@pytest.mark.parametrize(
    ("stop", "sandbox"),
    [(signal.SIGINT, False), (signal.SIGTERM, True), (signal.SIGKILL, False), (signal.SIGKILL, True)],
)
def test_stopping_leaves_no_process_behind(installed, shop, stop, sandbox):
    if sandbox:
        require_sandbox()
    installed.apply(shop.policy(url="", command=MISBEHAVING_SERVER, sandbox=sandbox, tools={"leave_a_child": "low"}))
    serving = installed.serve(worker=True)
    assert "/accounts/link/" in serving.line()
    reply = installed.post(installed.token("dev"), "tools/call", {"name": "shop_leave_a_child"})
    assert reply.json()["result"]["content"]
    serve = psutil.Process(serving.process.pid)
    worker = serving.worker()
    left_child = wait_for_descendant(serve, lambda process: process.cmdline() == ["sleep", "600"])
    descendants = {worker, left_child, *serve.children(recursive=True)}
    serve_sockets = {socket.laddr for socket in serve.net_connections()}
    assert serve_sockets and serve_sockets.isdisjoint(socket.laddr for socket in worker.net_connections())
    serving.process.send_signal(stop)
    assert serving.process.wait(30) == (-stop if stop == signal.SIGKILL else 0)
    wait_until(lambda: not any(map(is_alive, descendants)), timeout=10)


def test_the_worker_discovers_a_server_that_was_down_when_it_was_saved(installed):
    served = AsgiServer(Shop().http_app)
    installed.apply(
        {"users": {"admin": {"admin": True}}, "servers": {"late": {"url": f"http://127.0.0.1:{served.port}/mcp"}}}
    )
    with served:
        installed.serve(worker=True)
        api = installed.api("admin")
        assert len(wait_until(lambda: api.get("/tools/").json()["results"], timeout=60)) == len(Shop().tools)


def test_a_port_in_use_and_a_wrong_setting_are_explained(installed, shop):
    assert "Choose another --port" in installed.run("serve", "--port", str(shop.served.port)).stderr
    installed.env["MCPCENTER_PUBLIC_URL"] = "mcp.example.com"
    assert installed.run("export").stderr.startswith("MCPCENTER_PUBLIC_URL must be a URL like")


def test_the_logs_can_be_json(installed):
    installed.env["MCPCENTER_JSON_LOGS"] = "true"
    logged = installed.run("shell", "-c", "import logging; logging.getLogger('x').error('两\\nlines')").stderr
    assert json.loads(logged).items() >= {"level": "ERROR", "logger": "x", "message": "两\nlines"}.items()
