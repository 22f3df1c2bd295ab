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


def test_sync_adds_the_center_and_keeps_all_else(center, laptop_of):
    center.apply(LOCAL)
    laptop = laptop_of("dev")
    before = {laptop.write(path, content := (SAMPLES / name).read_bytes()): content for path, name in FILES.items()}
    (laptop.home / ".gemini").mkdir()
    preview = laptop.run("sync", "--dry-run").stdout
    assert "+ mcp-center" in preview and "These bypass the center: design, maps" in preview
    assert "fake-secret" not in preview
    assert all(file.read_bytes() == content for file, content in before.items())
    assert not Token.objects.filter(kind="host").exists()

    assert laptop.run("sync").returncode == 0
    for file, content in before.items():
        lines = iter(file.read_bytes().splitlines(keepends=True))
        assert all(line in lines for line in content.splitlines(keepends=True)), file
        assert [backup.read_bytes() for backup in file.parent.glob(f"{file.name}.*.bak")] == [content]
        assert stat.S_IMODE(file.stat().st_mode) == 0o600
        assert {"mcp-center", "center-notes"} < {entry.name for entry in read_entries(file.read_text())}
    entry = json.loads((laptop.home / ".gemini/settings.json").read_text())["mcpServers"]["mcp-center"]
    assert center.host(token=entry["headers"]["Authorization"].split()[1]).text("shop_echo", text="a") == "a"
    assert Token.objects.filter(kind="host").count() == len(FILES) + 1
    assert laptop.run("sync").stdout.count("is up to date") == len(FILES) + 1
    assert laptop.run("doctor").returncode == 0

    center.api("admin").delete("/servers/notes/").raise_for_status()
    center.api("dev").delete(f"/tokens/{Token.objects.get(host='codex').pk}/").raise_for_status()
    assert "expired or was revoked" in laptop.run("doctor").stdout
    assert laptop.run("sync").returncode == laptop.run("doctor").returncode == 0
    assert not [file for file in before if b"center-notes" in file.read_bytes()]
    assert "noisy" in (laptop.home / ".codex/config.toml").read_text()


def test_a_broken_file_is_left_as_it_is(laptop_of):
    laptop = laptop_of("dev")
    file = laptop.write("~/.cursor/mcp.json", content := (SAMPLES / "17-truncated.json").read_bytes())
    done = laptop.run("sync")
    assert (done.returncode, file.read_bytes()) == (1, content)
    assert "line 6" in done.stdout


def test_the_client_s_credential_cannot_approve_or_call_and_its_tokens_end_with_it(center, laptop_of):
    credential = laptop_of("ops2").credential
    http, ticket = (
        center.http(credential["token"], "/api/v1"),
        get_ticket(center.host("ops1").call("shop_drop_table", table="t")),
    )
    assert http.post(f"/approvals/{ticket}/approve/").status_code == 403
    assert http.post("/tokens/", json={"kind": "api"}).status_code == 403
    assert center.post(credential["token"], "tools/list").status_code == 403
    made = http.post("/client/tokens/", json={"host": "zed"}).json()["token"]
    assert center.post(made, "tools/list").status_code == 200
    center.api("ops2").delete(f"/tokens/{credential['id']}/").raise_for_status()
    assert center.post(made, "tools/list").status_code == 401


def test_connect_bridges_whatever_the_system_s_code_page(laptop_of, through):
    host = through(laptop_of("dev"), "connect", PYTHONIOENCODING="gbk", PYTHONUTF8="0")
    assert "shop_echo" in host.names()
    assert host.text("shop_echo", text="你好\r\n🙂") == "你好\r\n🙂"


def test_a_private_ca_is_named_and_then_trusted(center, laptop_of, through, stack, tmp_path):
    laptop, authority = laptop_of("dev"), trustme.CA()
    authority.cert_pem.write_to_path(ca := tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(own := tmp_path / "own.pem")
    secure = stack.enter_context(AsgiServer(Application, lifespan="on", ssl_certfile=own)).url.replace(
        "http:", "https:"
    )
    assert "login --ca" in laptop.run("login", secure, "--token", stdin=laptop.credential["token"]).stderr
    laptop.run("login", secure, "--token", "--ca", str(ca), stdin=laptop.credential["token"])
    assert through(laptop, "connect").text("shop_echo", text="a") == "a"


def test_windows_paths(monkeypatch):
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
