"""Typed and imported credentials reach the store, settings do not, and a person can correct either verdict."""

import html
import json
import re
from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from mcpcenter.actions import edits
from mcpcenter.actions.credentials.secrets import store_secret
from mcpcenter.models import Credential, Secret, Server, User
from mcpcenter.policyfile.export import export_policy
from mcpcenter.policyfile.yaml_nodes import PolicyError
from mcpcenter.queries.auth.actor import COMMAND_ACTOR
from mcpcenter.queries.servers.endpoints import build_endpoint
from tests.support.center import apply_policy, dump_stored_data, make_browser

PLANTED = "planted-Value-42"
HIDING_PLACES = {
    "connection": {"command": ["none"], "env": {"DB": f"Server=db;User Id=sa;Password={PLANTED};"}},
    "variable": {"command": ["none"], "env": {"HEADERS": json.dumps({"Authorization": f"Bearer {PLANTED}"})}},
    "argument": {"command": ["none", "--config", json.dumps({"apiKey": PLANTED})]},
    "short": {"command": ["none", "-s", PLANTED]},
    "header": {"url": "https://orders.example.com/mcp", "headers": {"X-Api-Key-V2": PLANTED}},
}
MISJUDGED = {"command": "none", "env": {"DOOR": "sesame", "LEXER_TOKEN": "comma", "API_KEY": PLANTED}}
CHOICES = {"env.DOOR": "secret", "env.LEXER_TOKEN": "setting"}
CORRECTED = {"DOOR": "${secret:notes-door}", "LEXER_TOKEN": "comma", "API_KEY": "${secret:notes-api_key}"}


@pytest.fixture
def admin(database):
    apply_policy({"users": {"admin": {"admin": True}}})
    return make_browser("admin")


def post(browser, path, body):
    return browser.post(f"/api/v1/{path}", body, content_type="application/json")


def build_policy_with_header(value, **more):
    return {"servers": {"typed": {"url": "https://a.example.com/mcp", "headers": {"X-Token": value}} | more}}


def test_import_leaves_no_credential_in_plain_text_and_the_servers_get_what_was_typed(admin):
    text = json.dumps({"mcpServers": HIDING_PLACES})
    preview = post(admin, "import/?dry_run=true", {"text": text}).text + admin.post("/import/", {"text": text}).text
    assert PLANTED not in preview + post(admin, "import/", {"text": text}).text + export_policy()
    assert PLANTED.encode() not in dump_stored_data()
    for slug, typed in HIDING_PLACES.items():
        endpoint = build_endpoint(Server.objects.get(slug=slug), Secret.reveal_matching())
        assert (list(endpoint.command), endpoint.env, endpoint.headers) == (
            typed.get("command", []),
            typed.get("env", {}),
            typed.get("headers", {}),
        )


def test_applying_the_same_file_again_changes_nothing(database):
    apply_policy({"servers": HIDING_PLACES})
    assert list(Secret.reveal_matching().values()) == [PLANTED] * len(HIDING_PLACES)
    assert apply_policy({"servers": HIDING_PLACES}).changes == apply_policy(export_policy()).changes == []


def test_an_ordinary_setting_stays_one(database):
    env = {"PARTITION_KEY": "customer_id", "AUTH": "none", "USE_TOKEN": "true"}
    apply_policy({"servers": {"table": {"command": ["none", "--auth", "oauth"], "env": env}}})
    assert Server.objects.get().env == env and not Secret.objects.exists()


def test_a_setting_that_was_lifted_becomes_one_again_when_it_is_typed_again(database):
    store_secret("table-partition_key", "customer_id", by=COMMAND_ACTOR)
    for value in ("${secret:table-partition_key}", "customer_id"):
        apply_policy({"servers": {"table": {"command": ["none"], "env": {"PARTITION_KEY": value}}}})
    assert Server.objects.get().env == {"PARTITION_KEY": "customer_id"}
    edits.delete(Secret.objects.get(), by=COMMAND_ACTOR)


def test_a_typed_token_overwrites_no_secret_and_none_pile_up(database):
    store_secret("typed-x-token", "unused-value", by=COMMAND_ACTOR)
    for value in ("first", "second", "second", "first"):
        apply_policy(build_policy_with_header(value))
    assert Secret.reveal_matching() == {
        "typed-x-token": "unused-value",
        "typed-x-token-2": "first",
        "typed-x-token-3": "second",
    }
    assert Server.objects.get().headers == {"X-Token": "${secret:typed-x-token-2}"}


def test_a_typed_token_takes_no_name_that_a_member_or_another_server_uses(admin):
    own = Credential(member=User.objects.get(), name="typed-x-token")
    own.set_value("mine")
    own.save()
    apply_policy({"servers": {"other": {"command": ["none", "${secret:typed-x-token-2}"]}}})
    apply_policy(build_policy_with_header(PLANTED, local=True))
    assert Secret.reveal_matching() == {"typed-x-token-3": PLANTED}


def test_an_owner_cannot_test_a_guess_at_a_secret(admin):
    apply_policy({"users": {"owner": {}}} | build_policy_with_header(PLANTED, owner="owner"))
    for guess in (PLANTED, "wrong"):
        body = {"headers": {"X-Token": guess}}
        assert make_browser("owner").patch("/api/v1/servers/typed/", body, "application/json").status_code == 403


def test_the_api_previews_every_value_and_takes_other_verdicts(admin):
    text = json.dumps({"notes": MISJUDGED})
    assert post(admin, "import/?dry_run=true", {"text": text}).json()["servers"][0]["values"] == [
        {"place": "command.0", "verdict": "setting", "value": "none"},
        {"place": "env.API_KEY", "verdict": "secret", "value": None},
        {"place": "env.DOOR", "verdict": "setting", "value": "sesame"},
        {"place": "env.LEXER_TOKEN", "verdict": "secret", "value": None},
    ]
    misspelt = post(admin, "import/", {"text": text, "treat_as": {"notes": {"env.DOR": "secret"}}})
    assert misspelt.status_code == 400 and not Server.objects.exists()
    assert "sesame" not in post(admin, "import/", {"text": text, "treat_as": {"notes": CHOICES}}).text
    changed = admin.patch("/api/v1/servers/notes/", {"title": "Notes"}, "application/json").json()
    assert (changed["env"], changed["treat_as"]) == (CORRECTED, CHOICES)
    assert not post(admin, "import/", {"text": text}).json()["servers"][0]["new"]
    changed = admin.patch("/api/v1/servers/notes/", {"env": {"DOOR": "open"}}, "application/json").json()
    assert (changed["env"], changed["treat_as"]) == ({"DOOR": "${secret:notes-door-2}"}, {"env.DOOR": "secret"})


def test_the_command_previews_every_value_and_takes_other_verdicts(database, tmp_path):
    file = tmp_path / "mcp.json"
    file.write_text(json.dumps({"notes": MISJUDGED}))
    output = StringIO()
    call_command("import_hosts", file, "--dry-run", stdout=output)
    assert 'setting   "env.DOOR" = "sesame"' in output.getvalue() and 'secret    "env.API_KEY"\n' in output.getvalue()
    with pytest.raises(CommandError, match=r"no value at env\.DOR"):
        call_command("import_hosts", file, "--secret", "notes", "env.DOR")
    choices = ["--secret", "notes", "env.DOOR", "--setting", "notes", "env.LEXER_TOKEN"]
    call_command("import_hosts", file, *choices, stdout=output)
    assert Server.objects.get().env == CORRECTED


def test_the_import_page_takes_other_verdicts(admin):
    page = admin.post("/import/", {"text": json.dumps({"notes": MISJUDGED})}).text
    boxes = map(html.unescape, re.findall(r'name="treat_as" value="(.*?)"', page))
    ticked = [box for box in boxes if json.loads(box)[1] in CHOICES]
    admin.post("/import/", {"sealed": re.search(r'name="sealed" value="(\w+)"', page)[1], "treat_as": ticked})
    assert Server.objects.get().env == CORRECTED


def test_the_forms_preview_shows_neither_a_typed_nor_a_stored_secret(admin):
    store_secret("kept", "stored-Value-7", by=COMMAND_ACTOR)
    typed = {"command": "none", "env": f"A_TOKEN: {PLANTED}\nB: ${{secret:kept}}\nMODE: <b>fast"}
    table = admin.post("/mcpcenter/server/verdicts/", typed).text
    assert all(text in table for text in ("env.A_TOKEN", "${secret:kept}", "&lt;b&gt;fast"))
    assert PLANTED not in table and "stored-Value-7" not in table


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"treat_as": {"headers.X-Tokn": "setting"}}, "no value at headers.X-Tokn"),
        ({"treat_as": {"headers.X-Token": "plain"}}, "can be treated as"),
        ({"treat_as": {"headers.X-Token": "setting"}}, "type its value there"),
        ({"headers": {"X-Token": "${secret:kept|yaml}"}}, "unknown filter"),
        ({"headers": {"X-Token": "${secret:kept|shared}"}, "local": True}, "each member's own"),
    ],
)
def test_what_cannot_take_effect_is_refused(admin, changes, cause):
    body = {"slug": "typed", "url": "https://a.example.com/mcp", "headers": {"X-Token": "${secret:kept}"}} | changes
    refusal = post(admin, "servers/", body | {"enabled": False})
    assert refusal.status_code == 400 and cause in refusal.text


def test_too_many_credentials_are_refused(database):
    with pytest.raises(PolicyError, match="more than 200 credentials"):
        apply_policy({"servers": {"many": {"command": ["none", *["--token=x"] * 201]}}})
