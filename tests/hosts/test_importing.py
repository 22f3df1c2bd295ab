"""Checks that servers are imported from each host's config file."""

import json
from io import StringIO
from pathlib import Path

import pytest
from django.core.management import CommandError, call_command

from audit.models import Event
from mcpcenter.actions.servers.host_import import import_entries
from mcpcenter.hosts.server_entries import ServerEntry, read_entries
from mcpcenter.models import Secret, Server
from mcpcenter.policyfile.export import export_policy
from mcpcenter.queries.auth.actor import COMMAND_ACTOR

SAMPLES = Path(__file__).parent / "samples"
EXPECTED = json.loads((SAMPLES / "expected.json").read_text())
READABLE = [name for name in EXPECTED if "servers" in EXPECTED[name]]


def run_import(*arguments):
    call_command("import_hosts", *arguments, "--json", stdout=(output := StringIO()), stderr=(report := StringIO()))
    return json.loads(output.getvalue())["servers"], output.getvalue() + report.getvalue()


def list_saved_variants(name):
    text = (SAMPLES / name).read_text("utf-8-sig")
    for end, encoding in (("\n", "utf-8"), ("\r\n", "utf-8-sig"), ("\r", "utf-8"), ("\r\n", "utf-16")):
        yield text.replace("\n", end).encode(encoding)


def test_each_sample_gives_its_expected_servers_however_it_was_saved(database, tmp_path):
    file = tmp_path / "配置 文件"
    for name in READABLE:
        for content in list_saved_variants(name):
            file.write_bytes(content)
            servers, printed = run_import(file, "--dry-run")
            assert sorted(servers, key=repr) == sorted(EXPECTED[name]["servers"], key=repr), name
            assert "left out" not in printed
    assert not Server.objects.exists()


def test_all_samples_together_keep_no_secret_in_clear_and_each_server_once(database):
    servers, printed = run_import(*(SAMPLES / name for name in READABLE))
    kept = printed + export_policy() + "".join(Event.objects.values_list("body", flat=True))
    assert [secret for name in READABLE for secret in EXPECTED[name]["secrets"] if secret in kept] == []
    # `handbook` and `wiki` are each in two files.
    assert len(servers) == Server.objects.count() == sum(len(EXPECTED[name]["servers"]) for name in READABLE) - 2
    assert all(server.local == bool(server.command) for server in Server.objects.all())
    assert Secret.objects.get(name="wiki-authorization").reveal() == "fake-secret-0002"
    assert Server.objects.get(slug="orders").url == "https://orders.example.com/mcp"
    assert "Store these secrets: orders-orders-token" in printed
    events = Event.objects.count()
    run_import(*(SAMPLES / name for name in READABLE))
    assert Event.objects.count() == events


@pytest.mark.parametrize(
    ("name", "cause"), [("17-truncated.json", "line 6: the file is cut off"), ("18-no-servers.settings.json", "no MCP")]
)
def test_a_file_that_cannot_be_read_gets_its_cause_and_nothing_is_imported(database, name, cause):
    with pytest.raises(CommandError, match=cause) as refusal:
        run_import(SAMPLES / READABLE[0], SAMPLES / name)
    assert "fake-secret" not in str(refusal.value)
    assert not Server.objects.exists()


def test_the_api_previews_and_leaves_the_center_itself_out(center):
    api = center.api("admin")
    figma = '"figma": {"url": "http://127.0.0.1:3845/mcp"}'
    assert api.post("/import/?dry_run=true", json={"text": figma}).json()["servers"][0]["new"]
    assert not Server.objects.filter(slug="figma").exists()
    api.post("/import/", json={"text": figma})
    assert Server.objects.get(slug="figma").local
    assert not api.post("/import/", json={"text": api.get("/config/zed/").text}).json()["servers"][0]["new"]
    assert "line 2" in api.post("/import/", json={"text": '{\n"a" 1}'}).text


def test_a_server_json_with_a_package_becomes_a_command():
    package = {
        "registryType": "npm",
        "identifier": "@example/notes",
        "version": "1.2.3",
        "packageArguments": [{"type": "named", "name": "--mode", "default": "read"}, {"type": "named", "name": "--x"}],
        "environmentVariables": [{"name": "NOTES_KEY", "isSecret": True}, {"name": "OPTIONAL"}],
    }
    [entry] = read_entries(json.dumps({"name": "com.example/notes", "version": "1.2.3", "packages": [package]}))
    assert (entry.name, entry.env) == ("notes", {"NOTES_KEY": "${NOTES_KEY}"})
    assert entry.command == ["npx", "-y", "@example/notes@1.2.3", "--mode", "read"]


def test_text_that_no_database_holds_is_named(database, tmp_path):
    entry = {"url": "https://a.example.com/mcp", "description": "Notes\0"}
    (tmp_path / "file").write_text(json.dumps({"notes": entry, "odd\0": {"command": "a"}}))
    assert "cannot be stored" in run_import(tmp_path / "file")[1]
    assert Server.objects.get().description == "Notes"


def test_only_the_clients_own_entries_are_taken_for_the_center(database):
    commands = {"center-db": ["db-server"], "center-files": ["python3", "/opt/mcpcenter.pyz", "run", "files"]}
    entries = [ServerEntry(name, "stdio", command=command) for name, command in commands.items()]
    assert [result.slug for result in import_entries(entries, dry_run=False, by=COMMAND_ACTOR)] == ["center-db", ""]
