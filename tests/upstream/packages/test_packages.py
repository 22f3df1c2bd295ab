"""Checks the packages that a runner downloads: there is one installation for all, and a copy for each member."""

import json
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from io import StringIO
from pathlib import Path

import pytest
from django.conf import settings
from django.core.management import CommandError, call_command

from mcpcenter.actions.people import tokens
from mcpcenter.models import Server, Token
from mcpcenter.queries.auth.actor import COMMAND_ACTOR
from mcpcenter.queries.messages.server_errors import format_failure
from mcpcenter.queries.servers.check_schedule import find_servers_due_for_check
from tests.support.center import apply_file
from tests.support.hosts import get_text
from tests.support.npm_registry import PACKAGE
from tests.support.programs import ROOT, require_program, require_sandbox
from tests.support.waiting import wait_until

NPX = ["npx", "-y", PACKAGE]


def call_notes(host, tool, **arguments):
    return json.loads(host.text(f"notes_{tool}", **arguments).splitlines()[0])


def revoke_all_tokens():
    for token in Token.objects.all():
        tokens.revoke_token(token, by=COMMAND_ACTOR)


def stop_processes(center):
    revoke_all_tokens()
    wait_until(lambda: not any(pool._connections for pool in list(center.service._pools._current.values())))


def build_script_server(text):
    """Return the settings of a shell script. Its runner is visible in the sandbox only if its folder is named."""
    return {"command": ["sh", "-c", text], "read_folders": list_program_folders("npx")}


def list_program_folders(program):
    return [str(Path(require_program(program)).parent), str(Path(require_program("node")).resolve().parents[1])]


@pytest.mark.parametrize(
    "build_server",
    [
        lambda: {"command": [*NPX, "--flag"]},
        pytest.param(lambda: {"command": [*NPX, "--flag"], "sandbox": False}, marks=pytest.mark.long),
        pytest.param(lambda: {"command": ["npm", "exec", "--yes", PACKAGE, "--", "--flag"]}, marks=pytest.mark.long),
        pytest.param(lambda: {"command": ["npx", "-p", PACKAGE, "notes", "--flag"]}, marks=pytest.mark.long),
        pytest.param(
            lambda: build_script_server(f': "${{API_TOKEN:?}}"; exec npx -y {PACKAGE} --flag'), marks=pytest.mark.long
        ),
    ],
    ids=["npx", "no sandbox", "npm exec", "named program", "script"],
)
def test_a_package_is_installed_once_without_secrets_and_each_member_keeps_their_own_notes(
    center, registry, build_server
):
    center.add("notes", **build_server(), env=registry.env | {"API_TOKEN": "Very-secret-1", "REGION": "north"})
    mine = center.host("dev")
    theirs = center.host("ops1")
    call_notes(mine, "add", text="mine")
    call_notes(mine, "append", name="shipped.txt", text=" and changed")
    assert call_notes(theirs, "list") == []
    assert call_notes(theirs, "read", name="shipped.txt") == "shipped"
    about = call_notes(mine, "about")
    assert about["argv"] == ["--flag"] and "masked" in about["env"]["API_TOKEN"]

    stop_processes(center)
    registry.publish("2.0.0")
    renewed = center.host("dev")
    assert call_notes(renewed, "list") == ["mine"]
    assert call_notes(renewed, "about")["version"] == "1.0.0"
    [seen] = registry.installations
    assert "Very-secret-1" not in json.dumps(seen) and seen["env"]["REGION"] == "north"
    assert seen["uid"] != 0 or not build_server().get("sandbox", True)


def test_no_acknowledged_write_is_lost_among_members_or_among_one_members_tokens(center, registry):
    center.add("notes", command=NPX, env=registry.env)
    hosts = [(user, center.host(user)) for user in ("dev", "dev", "dev", "ops1")]

    def write(number):
        user, host = hosts[number]
        for count in range(50):
            call_notes(host, "add", text=f"{user} {number} {count}")

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(write, range(4)))
    assert [len(call_notes(host, "list")) for _, host in hosts] == [150, 150, 150, 50]


def test_another_version_keeps_what_members_wrote_beside_the_code_and_follows_no_link(center, registry, tmp_path):
    (tmp_path / "private").write_text("private")
    center.add("notes", command=["npx", "-y", f"{PACKAGE}@1.0.0"], env=registry.env)
    host = center.host("dev")
    call_notes(host, "add", text="mine")
    call_notes(host, "append", name="shipped.txt", text=" and changed")
    call_notes(host, "link", name="file", target=str(tmp_path / "private"))
    call_notes(host, "link", name="folder", target=str(tmp_path))

    registry.publish("2.0.0")
    center.add("notes", command=["npx", "-y", f"{PACKAGE}@2.0.0"], env=registry.env)
    assert call_notes(host, "about")["version"] == "2.0.0"
    assert call_notes(host, "list") == ["mine"]
    assert call_notes(host, "read", name="shipped.txt") == "shipped and changed"
    for name in ("file", "folder/private"):
        assert "ENOENT" in get_text(host.call("notes_read", name=name))
    assert (tmp_path / "private").read_text() == "private"


@pytest.mark.long
def test_an_unpinned_package_is_installed_anew_on_request_and_a_failure_keeps_the_old_one(center, registry):
    center.add("notes", command=NPX, env=registry.env)
    call_notes(center.host("dev"), "add", text="mine")
    registry.publish("2.0.0")
    registry.fails_scripts = True
    with pytest.raises(CommandError, match="could not be installed"):
        call_command("doctor", "notes", "--reinstall", stdout=StringIO())
    assert call_notes(center.host("ops1"), "about")["version"] == "1.0.0"

    registry.fails_scripts = False
    call_command("doctor", "notes", "--reinstall", stdout=StringIO())
    assert call_notes(center.host("dev"), "about")["version"] == "1.0.0"  # The member's first process is still running.
    stop_processes(center)
    host = center.host("dev")
    assert (call_notes(host, "about")["version"], call_notes(host, "list")) == ("2.0.0", ["mine"])


@pytest.mark.parametrize(
    "build_server",
    [lambda: {"command": NPX}, pytest.param(lambda: build_script_server(" ".join(NPX)), marks=pytest.mark.long)],
    ids=["npx", "script"],
)
def test_a_failed_installation_says_why_and_leaves_nothing_in_the_way(center, registry, build_server):
    registry.fails_scripts = True
    [health] = center.apply({"servers": {"notes": build_server() | {"env": registry.env}}})
    text = format_failure(health.cause, health.detail)
    assert "could not be installed" in text and "node report.js" in text
    registry.fails_scripts = False
    assert not center.rediscover("notes").is_down


@pytest.mark.long
def test_a_slow_installation_goes_on_after_discovery_has_stopped_waiting(center, registry, monkeypatch):
    monkeypatch.setattr("mcpcenter.upstream.packages.installer.WAIT_SECONDS", 0.1)
    registry.may_finish.clear()
    [health] = center.apply({"servers": {"notes": {"command": NPX, "env": registry.env}}})
    assert "still being installed" in format_failure(health.cause, health.detail)
    assert Server.objects.get(slug="notes") in find_servers_due_for_check()
    wait_until(lambda: registry.installations)
    registry.may_finish.set()
    call_command("doctor", "notes", stdout=StringIO())
    assert len(registry.installations) == 1


@pytest.mark.long
def test_an_installation_that_never_ends_is_stopped(center, registry, monkeypatch):
    registry.may_finish.clear()
    with monkeypatch.context() as patch:
        patch.setattr("mcpcenter.upstream.packages.install_command.MAX_INSTALL_SECONDS", 1)
        [health] = center.apply({"servers": {"notes": {"command": NPX, "env": registry.env}}})
    assert "stopped after 1 s" in format_failure(health.cause, health.detail)
    assert not list(settings.DATA_DIR.glob("homes/notes-*/installed/*"))
    registry.may_finish.set()
    assert not center.rediscover("notes").is_down


@pytest.mark.long
def test_a_registrys_credential_reaches_the_installation(center, registry):
    registry.token = "Registry-secret-1"
    login = {f"npm_config_{registry.url.removeprefix('http:')}:_authToken": registry.token}
    center.add("notes", command=NPX, env=registry.env | login | {"NPM_TOKEN": "Very-secret-1"})
    assert "Registry-secret-1" not in json.dumps(Server.objects.get(slug="notes").env)
    assert "Very-secret-1" not in json.dumps(registry.installations)


@pytest.mark.long
def test_processes_that_check_a_server_at_once_install_it_once_even_if_one_is_killed(installed, registry, stack):
    registry.fails_scripts = True
    installed.run("apply", "-", stdin=json.dumps({"servers": {"notes": {"command": NPX, "env": registry.env}}}))
    registry.fails_scripts = False
    registry.installations.clear()
    registry.may_finish.clear()

    def start_doctor():
        command = [*installed.program, "doctor", "notes"]
        process = stack.enter_context(subprocess.Popen(command, env=installed.env, stdout=subprocess.PIPE, text=True))
        stack.callback(process.kill)
        assert process.stdout.readline().startswith("Trying")
        return process

    first = start_doctor()
    wait_until(lambda: registry.installations)
    others = [start_doctor(), start_doctor()]
    first.kill()
    wait_until(lambda: len(registry.installations) > 1)
    registry.may_finish.set()
    assert [process.wait(60) for process in others] == [0, 0]
    assert len(registry.installations) == 2


def build_wheel(folder):
    """Pack the misbehaving server as a Python package."""
    code = (
        (ROOT / "tests" / "servers" / "misbehaving.py").read_text().replace('if __name__ == "__main__":', "def main():")
    )
    files = {
        "misbehaving.py": code + '\nTOOLS["where"] = lambda: __file__\n',
        "misbehaving-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: misbehaving\nVersion: 1\n",
        "misbehaving-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "misbehaving-1.dist-info/entry_points.txt": "[console_scripts]\nmisbehaving = misbehaving:main\n",
        "misbehaving-1.dist-info/RECORD": "",
    }
    folder.mkdir()
    with zipfile.ZipFile(folder / "misbehaving-1-py3-none-any.whl", "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return str(folder)


@pytest.mark.parametrize("sandbox", [True, pytest.param(False, marks=pytest.mark.long)])
@pytest.mark.parametrize(
    "words",
    [
        ["uvx", "misbehaving"],
        pytest.param(["uv", "run", "--with", "misbehaving", "misbehaving"], marks=pytest.mark.long),
    ],
    ids=["uvx", "uv run"],
)
def test_what_one_member_changes_in_a_python_package_reaches_no_other(center, tmp_path, words, sandbox):
    require_sandbox()
    command = [str(Path(sys.executable).with_name(words[0])), *words[1:-1], "--no-index", words[-1]]
    wheels = build_wheel(tmp_path / "wheels")
    center.add("py", command=command, env={"UV_FIND_LINKS": wheels}, read_folders=[wheels], sandbox=sandbox)
    mine = center.host("dev")
    mine.text("py_write", path=mine.text("py_where"))
    assert mine.text("py_read", path=mine.text("py_where")) == "written"
    theirs = center.host("ops1")
    assert "def main" in theirs.text("py_read", path=theirs.text("py_where"))


@pytest.mark.long
def test_a_policy_file_with_rules_installs_once_and_leaves_no_folder_behind(center, registry, tmp_path):
    rule = {"tool": "add", "argument": "text", "matches": ".*"}
    policy = {"servers": {"notes": {"command": NPX, "env": registry.env, "rules": [rule]}}}
    with pytest.raises(CommandError, match="missing"):
        apply_file(
            {"servers": {"notes": policy["servers"]["notes"] | {"rules": [rule | {"tool": "missing"}]}}}, tmp_path
        )
    assert list((settings.DATA_DIR / "homes").iterdir()) == []
    apply_file(policy, tmp_path)
    assert [folder.name for folder in (settings.DATA_DIR / "homes").iterdir()] == [
        f"notes-{Server.objects.get(slug='notes').pk}"
    ]
    assert len(registry.installations) == 2
