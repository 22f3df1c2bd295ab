"""Checks the client's `login`, `sync`, `doctor` and `connect` commands."""

import json
import ntpath
import stat
from pathlib import Path

import pytest
import trustme

from mcpcenter.asgi import Application
from mcpcenter.client.local_servers import resolve_command
from mcpcenter.hosts.server_entries import read_entries
from mcpcenter.hosts.supported_hosts import HOSTS
from mcpcenter.models import Token
from tests.support.asgi_server import AsgiServer
from tests.support.hosts import get_ticket

SAMPLES = Path(__file__).parents[1] / "hosts" / "samples"
FILES = {
    "~/.config/Claude/claude_desktop_config.json": "01-claude-desktop-windows.json",
    "~/.claude.json": "04-claude-code-user.claude.json",
    "~/.cursor/mcp.json": "05-cursor.mcp.json",
    "~/.config/Code/User/mcp.json": "06-vscode.mcp.jsonc",
    "~/.codex/config.toml": "07-codex.config.toml",
    "~/.config/opencode/opencode.jsonc": "10-opencode.jsonc",
    "~/.config/zed/settings.json": "13-zed.settings.json",
}
LOCAL = {"servers": {"notes": {"command": ["notes"], "local": True}}}


def test_sync_adds_the_center_and_keeps_all_else(center, make_machine):
    center.apply(LOCAL)
    machine = make_machine("dev")
    samples = {path: (SAMPLES / name).read_bytes() for path, name in FILES.items()}
    before = {machine.write(path, content): content for path, content in samples.items()}
    (machine.home / ".gemini").mkdir()
    preview = machine.run("sync", "--dry-run").stdout
    assert "+ mcp-center" in preview and "These bypass the center: design, maps" in preview
    assert "fake-secret" not in preview
    assert all(file.read_bytes() == content for file, content in before.items())
    assert not Token.objects.filter(kind="host").exists()

    assert machine.run("sync").returncode == 0
    for file, content in before.items():
        lines = iter(file.read_bytes().splitlines(keepends=True))
        assert all(line in lines for line in content.splitlines(keepends=True)), file
        assert [backup.read_bytes() for backup in file.parent.glob(f"{file.name}.*.bak")] == [content]
        assert stat.S_IMODE(file.stat().st_mode) == 0o600
        assert {"mcp-center", "center-notes"} < {entry.name for entry in read_entries(file.read_text())}
    entry = json.loads((machine.home / ".gemini/settings.json").read_text())["mcpServers"]["mcp-center"]
    assert center.host(token=entry["headers"]["Authorization"].split()[1]).text("shop_echo", text="a") == "a"
    assert Token.objects.filter(kind="host").count() == len(FILES) + 1
    assert machine.run("sync").stdout.count("is up to date") == len(FILES) + 1
    assert machine.run("doctor").returncode == 0

    center.api("admin").delete("/servers/notes/").raise_for_status()
    center.api("dev").delete(f"/tokens/{Token.objects.get(host='codex').pk}/").raise_for_status()
    assert "expired or was revoked" in machine.run("doctor").stdout
    assert machine.run("sync").returncode == machine.run("doctor").returncode == 0
    assert not [file for file in before if b"center-notes" in file.read_bytes()]
    assert "noisy" in (machine.home / ".codex/config.toml").read_text()


def test_a_broken_file_is_left_as_it_is(make_machine):
    machine = make_machine("dev")
    content = (SAMPLES / "17-truncated.json").read_bytes()
    file = machine.write("~/.cursor/mcp.json", content)
    result = machine.run("sync")
    assert (result.returncode, file.read_bytes()) == (1, content)
    assert "line 6" in result.stdout


def test_the_clients_credential_cannot_approve_or_call_and_its_tokens_end_with_it(center, make_machine):
    credential = make_machine("ops2").credential
    http = center.http(credential["token"], "/api/v1")
    ticket = get_ticket(center.host("ops1").call("shop_drop_table", table="t"))
    assert http.post(f"/approvals/{ticket}/approve/").status_code == 403
    assert http.post("/tokens/", json={"kind": "api"}).status_code == 403
    assert center.post(credential["token"], "tools/list").status_code == 403
    made = http.post("/client/tokens/", json={"host": "zed"}).json()["token"]
    assert center.post(made, "tools/list").status_code == 200
    center.api("ops2").delete(f"/tokens/{credential['id']}/").raise_for_status()
    assert center.post(made, "tools/list").status_code == 401


def test_connect_bridges_whatever_the_systems_code_page(make_machine, start_host):
    host = start_host(make_machine("dev"), "connect", PYTHONIOENCODING="gbk", PYTHONUTF8="0")
    assert "shop_echo" in host.names()
    assert host.text("shop_echo", text="你好\r\n🙂") == "你好\r\n🙂"


def test_a_private_ca_is_named_and_then_trusted(center, make_machine, start_host, stack, tmp_path):
    machine = make_machine("dev")
    authority = trustme.CA()
    authority.cert_pem.write_to_path(ca := tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(own := tmp_path / "own.pem")
    secure = stack.enter_context(AsgiServer(Application, lifespan="on", ssl_certfile=own)).url.replace(
        "http:", "https:"
    )
    assert "login --ca" in machine.run("login", secure, "--token", stdin=machine.credential["token"]).stderr
    machine.run("login", secure, "--token", "--ca", str(ca), stdin=machine.credential["token"])
    assert start_host(machine, "connect").text("shop_echo", text="a") == "a"


def test_config_paths_are_written_for_windows(monkeypatch):
    monkeypatch.setenv("APPDATA", "C:\\Users\\小周\\AppData\\Roaming")
    [trae, _] = map(ntpath.expandvars, HOSTS["trae"].list_user_files("win32"))
    assert trae == "C:\\Users\\小周\\AppData\\Roaming\\Trae CN\\User\\mcp.json"
    assert HOSTS["cursor"].list_user_files("win32") == ["%USERPROFILE%\\.cursor\\mcp.json"]


@pytest.mark.parametrize(
    ("system", "command", "program"), [("win32", "npx -y a", "npx.cmd"), ("linux", "cmd /c npx -y a", "npx")]
)
def test_one_command_serves_every_system(tmp_path, system, command, program):
    for name in ("npx", "npx.cmd"):
        (tmp_path / name).touch(0o755)
    environment = {"PATH": str(tmp_path), "PATHEXT": ".COM;.EXE;.CMD"}
    assert resolve_command(command.split(), environment, system) == [str(tmp_path / program), "-y", "a"]
