"""An edit, an import or a new secret changes what it names, and nothing else."""

import json
import random

import pytest
from django.core.exceptions import ValidationError

from mcpcenter.actions.credentials.secrets import store_member_credential, store_secret
from mcpcenter.console.forms.fields import CommandField, LinesField, PairLinesField
from mcpcenter.models import Exposure, Secret, Server, User
from mcpcenter.queries.auth.actor import COMMAND_ACTOR, Actor, Interface
from tests.support.center import apply_policy, dump_stored_data, make_browser
from tests.support.forms import read_form, submit_form

PIECES = [*" \t\n\r'\"\\=:$#é密\x0b\x1c\x85\xa0\u2028\U000e0001", "\r\n", "$'", "$'a'", "\\n", "\\x41", "ab", "-", ": "]
NOTES = {"command": ["none"], "local": True, "env": {"DOOR": "sesame", "LEXER_TOKEN": "comma"}}


@pytest.fixture
def admin(database):
    apply_policy({"users": {"admin": {"admin": True}}})
    return make_browser("admin")


def make_random_texts(generator, count):
    return ["".join(generator.choices(PIECES, k=generator.randrange(6))) for _ in range(count)]


def patch(browser, body):
    reply = browser.patch("/api/v1/servers/notes/", body, "application/json")
    assert reply.status_code == 200, reply.text
    return reply.json()


def save_form(browser, **changes):
    page = f"/mcpcenter/server/{Server.objects.get().pk}/change/"
    form = read_form(browser.get(page))
    form["command"] = form["command"].replace("\r", "").replace("\n", "")  # A browser does that to a one-line input.
    assert submit_form(browser, page, form | changes).status_code == 302


def test_any_text_is_read_as_it_was_written():
    generator = random.Random(16)
    for _ in range(2000):
        values = make_random_texts(generator, 3)
        pairs = dict(zip(make_random_texts(generator, 3), values, strict=True))
        for field, value in ((CommandField(), values), (LinesField(), values), (PairLinesField(), pairs)):
            assert field.clean(field.prepare_value(value)) == value


def test_typed_quotes_and_backslashes_are_part_of_a_value():
    assert PairLinesField().clean("A: \"a\\nb\"\nB='c'") == {"A": '"a\\nb"', "B": "'c'"}


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_every_stored_value_survives_the_server_form(admin, transport):
    values = [*make_random_texts(random.Random(16), 60), "db:\n  password: 'it is 9X'\n", "", " a ", "=a", ":a"]
    if transport == "stdio":
        settings = {"command": ["none", *values], "env": {f"A:{at}": value for at, value in enumerate(values)}}
    else:
        lines = [value for value in values if not set(value) & set("\r\n")]
        settings = {"url": "https://a.example.com/", "headers": {f"$'A{at}'": value for at, value in enumerate(lines)}}
    body = {"slug": "notes", "local": True, "description": "one\ntwo"} | settings
    assert admin.post("/api/v1/servers/", body, "application/json").status_code == 201
    before = Server.objects.get().get_recorded_state()
    save_form(admin, title="Notes")
    assert Server.objects.get().get_recorded_state() == before | {"title": "Notes"}


def test_a_choice_holds_when_another_place_is_chosen(admin):
    apply_policy({"servers": {"notes": NOTES | {"treat_as": {"env.LEXER_TOKEN": "setting"}}}})
    changed = patch(admin, {"treat_as": {"env.DOOR": "secret"}})
    assert changed["treat_as"] == {"env.DOOR": "secret", "env.LEXER_TOKEN": "setting"}
    assert changed["env"] == {"DOOR": "${secret:notes-door}", "LEXER_TOKEN": "comma"}
    assert [exposure.place for exposure in Exposure.objects.all()] == ["env.DOOR"]


def test_unticking_a_choice_in_the_form_changes_it(admin):
    apply_policy({"servers": {"notes": NOTES | {"treat_as": {"env.LEXER_TOKEN": "setting"}}}})
    save_form(admin, treat_as=[])
    assert Server.objects.get().env["LEXER_TOKEN"] == "${secret:notes-lexer_token}"


@pytest.mark.parametrize(("option", "value"), [("--password", "--sesame"), ("--door", "-Sesame")])
def test_a_value_that_looks_like_an_option_can_be_called_a_secret(admin, option, value):
    server = {"command": ["none", option, value], "local": True, "treat_as": {f"command.{option}": "secret"}}
    apply_policy({"servers": {"notes": server}})
    assert list(Secret.reveal_matching().values()) == [value] and value not in Server.objects.get().command


def import_servers(browser, names=("notes",), query="", **choices):
    text = json.dumps({name: {"command": "none", "env": NOTES["env"]} for name in names})
    return browser.post(f"/api/v1/import/{query}", {"text": text, "treat_as": choices}, "application/json")


def test_importing_again_changes_a_verdict_or_says_why_not(admin):
    import_servers(admin)
    import_servers(admin, query="?dry_run=true", notes={"env.DOOR": "secret"})
    assert Server.objects.get().env["DOOR"] == "sesame"
    for note in ("verdicts were changed", "keeps the credential"):
        assert note in import_servers(admin, notes={"env.DOOR": "secret"}).text
        assert Server.objects.get().env["DOOR"] == "${secret:notes-door}"
    assert Exposure.objects.get().place == "env.DOOR" and "sesame" not in import_servers(admin).text
    refusal = import_servers(admin, notes={"env.LEXER_TOKEN": "setting"})
    assert refusal.status_code == 400 and "type its value there" in refusal.text


def test_a_choice_holds_for_the_same_server_under_another_name(admin):
    assert "sesame" not in import_servers(admin, ["first", "second"], second={"env.DOOR": "secret"}).text
    assert b"sesame" not in dump_stored_data()


@pytest.mark.parametrize("url", ["https://bob:%s@a.example.com/mcp", "https://a.example.com/mcp?key=%s"])
def test_a_new_value_that_would_break_a_url_is_refused_with_the_remedy(admin, url):
    store_secret("pw", "old", by=COMMAND_ACTOR)
    apply_policy({"servers": {"notes": {"url": url % "${secret:pw}"}}})
    with pytest.raises(ValidationError, match=r"Write \$\{secret:pw\|url\} in place of"):
        store_secret("pw", "N3w/Pa#ss@x", by=COMMAND_ACTOR)
    page = f"/mcpcenter/secret/{Secret.objects.get().pk}/change/"
    assert "would break a URL" in admin.post(page, read_form(admin.get(page)) | {"value": "N3w/Pa#ss@x"}).text
    assert Secret.reveal_matching() == {"pw": "old"}
    store_secret("pw", "N3w%2FPa%23ss%40x", by=COMMAND_ACTOR)
    apply_policy({"servers": {"notes": {"url": url % "${secret:pw|url}"}}})
    store_secret("pw", "N3w/Pa#ss@x", by=COMMAND_ACTOR)


def test_so_is_a_members_own_value(admin):
    server = NOTES | {"env": {"DB": "postgres://app:${secret:pw}@db/orders"}}
    role = {"members": ["admin"], "grants": [{"server": "notes", "up_to": "low"}]}
    apply_policy({"servers": {"notes": server}, "roles": {"all": role}})
    with pytest.raises(ValidationError, match="percent-encoded"):
        store_member_credential("pw", "N3w/Pa#ss", by=Actor(Interface.CONSOLE, User.objects.get()))
