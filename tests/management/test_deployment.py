"""Several processes work as one center, and the files in deploy/ work."""

import json
import os
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from bench.ports import free_port
from mcpcenter.client.http_client import build_bearer_header
from tests.support import services
from tests.support.hosts import SESSION_VERSION, build_stateless_request, get_text, get_ticket
from tests.support.load import Load, assert_calls_recorded_once, fetch_events
from tests.support.programs import ROOT, require_program, require_sandbox

pytestmark = pytest.mark.long


def test_two_processes_behind_nginx_work_as_one_and_restart_in_turn_with_no_failed_call(installed, shop, tmp_path):
    postgres, broker = map(installed.resources.enter_context, (services.Postgres(), services.redis()))
    ports = [installed.port, free_port()]
    nginx_port = free_port()
    one, other = (f"http://127.0.0.1:{port}" for port in ports)
    installed.url = f"https://127.0.0.1:{nginx_port}"
    installed.env |= {
        "MCPCENTER_DATABASE_URL": postgres.url,
        "MCPCENTER_BROKER_URL": f"redis://127.0.0.1:{broker.port}",
    }
    installed.env |= {"MCPCENTER_PUBLIC_URL": installed.url, "MCPCENTER_TRUSTED_PROXIES": "127.0.0.1"}
    del installed.env["MCPCENTER_STOP_SECONDS"]
    installed.resources.enter_context(services.nginx(tmp_path, nginx_port, ports))
    with ThreadPoolExecutor() as threads:  # On an empty database, together.
        servings = list(threads.map(lambda port: installed.serve(port=port, worker=True), ports))
    installed.apply(shop.policy(limits=[{"tool": "add_note", "calls": 5, "per": "hour"}]))
    admin = installed.api("admin")
    tokens = [installed.token("dev") for _ in range(8)]

    with Load(installed, tokens, pause=0) as load:
        for turn in (0, 1, 0, 1):
            load.wait_for_successes(100)
            assert servings[turn].stop() == 0
            servings[turn] = installed.serve(port=ports[turn], worker=True)
        load.wait_for_successes(100)
    assert load.failures == []
    assert_calls_recorded_once(installed, shop, admin)

    token = installed.token("ops1")
    here = installed.host(token=token, url=one)
    there = installed.host(token=token, url=other, protocol_version=SESSION_VERSION)
    notes = [host.start("shop_add_note", text="n") for host in (here, there) for _ in range(10)]
    assert sum(not note.result().is_error for note in notes) == 5
    held = here.call("shop_refund", order="1", amount=1)
    assert f"{installed.url}/approvals/" in get_text(held)
    installed.api("ops2").post(f"{other}/api/v1/approvals/{get_ticket(held)}/approve/").raise_for_status()
    assert get_text(here.resume(get_ticket(held))) == "refund done"
    revoked = fetch_events(admin, "call.started")[0]["token_id"]
    admin.post(f"{one}/api/v1/tokens/{revoked}/revoke/").raise_for_status()
    body, headers = build_stateless_request("tools/call", {"name": "shop_echo", "arguments": {"text": "late"}})
    assert installed.http(token).post(f"{other}/mcp", json=body, headers=headers).status_code == 401

    other_address = httpx2.HTTPTransport(local_address="127.0.0.9", verify=False)
    with httpx2.Client(
        transport=other_address, headers=build_bearer_header(tokens[0]) | {"X-Forwarded-For": "10.1.1.1"}
    ) as http:
        http.post(f"{installed.url}/mcp", json=body, headers=headers).raise_for_status()
    assert fetch_events(admin, "call.started")[0]["source"] == "127.0.0.9"


def test_the_bundle_installs_and_runs_with_loopback_only(tmp_path):
    require_sandbox()
    bundle_path = subprocess.check_output([ROOT / "deploy" / "bundle.sh", sys.executable, tmp_path], text=True)
    with tarfile.open(bundle_path.strip()) as bundle:
        bundle.extractall(tmp_path, filter="data")
    script = """
        mcpcenter/install.sh "$PWD/opt"
        opt/bin/mcpcenter serve --demo > log &
        until grep -q "As dev" log; do kill -0 $!; sleep 0.2; done
        MCPCENTER_DATA_DIR=data/demo MCPCENTER_DEMO=1 opt/bin/mcpcenter doctor
        opt/bin/python -c "import urllib.request as web; print(web.urlopen('http://127.0.0.1:8000/accounts/login/').read())"
        opt/bin/python -c "import socket; print(socket.if_nameindex())"
        kill $!
    """
    offline = [
        "bwrap",
        "--dev-bind",
        "/",
        "/",
        "--unshare-net",
        "--unshare-pid",
        "--die-with-parent",
        "--proc",
        "/proc",
        "sh",
        "-ec",
        script,
    ]
    env = {"PATH": "/usr/bin:/bin", "PYTHON": os.path.realpath(sys.executable), "MCPCENTER_DATA_DIR": "data"}
    output = subprocess.check_output(offline, cwd=tmp_path, env=env, text=True)
    assert output.count("ok      listing") == 2 and "Sign in" in output and "[(1, 'lo')]" in output


def test_the_unit_and_the_compose_file_are_valid(tmp_path):
    unit = (ROOT / "deploy" / "mcpcenter.service").read_text().replace("/opt/mcpcenter/bin/mcpcenter", sys.executable)
    (tmp_path / "mcpcenter.service").write_text(unit)
    verify_command = [require_program("systemd-analyze"), "verify", tmp_path / "mcpcenter.service"]
    assert subprocess.check_output(verify_command, stderr=subprocess.STDOUT) == b""
    variables = {
        "MCPCENTER_PUBLIC_URL": "https://mcp.example.com",
        "MCPCENTER_SECRET_KEY": "k" * 40,
        "POSTGRES_PASSWORD": "p",
    }
    config_command = [
        require_program("docker-compose"),
        "-f",
        ROOT / "deploy" / "compose.yaml",
        "config",
        "--format",
        "json",
    ]
    containers = json.loads(subprocess.check_output(config_command, env=variables))["services"]
    assert all(service["read_only"] for service in containers.values())
    subprocess.run(
        [sys.executable, "-c", "import mcpcenter.settings"],
        env=containers["center"]["environment"],
        cwd=ROOT,
        check=True,
    )
