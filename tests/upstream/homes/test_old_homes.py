"""Checks what an upgrade does with the homes that tokens had, and with the package cache that they shared."""

from io import StringIO

import pytest
from django.conf import settings
from django.core.management import call_command

from mcpcenter.actions.people import tokens
from mcpcenter.actions.upgrades import check_homes_owners
from mcpcenter.models import Server, Token, User
from mcpcenter.queries.auth.actor import COMMAND_ACTOR
from mcpcenter.queries.servers import home_folders
from tests.servers.misbehaving import MISBEHAVING_SERVER
from tests.support.center import list_events, make_browser


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def read_all_files(folder):
    return sorted(file.read_text() for file in folder.rglob("*") if file.is_file() and not file.is_symlink())


def test_members_keep_the_files_of_all_their_tokens_and_nobody_gets_the_cache(center, tmp_path):
    center.add("notes", command=MISBEHAVING_SERVER)
    for user in ("dev", "dev", "ops1"):
        center.token(user)
    older, newer, theirs = Token.objects.order_by("pk")
    tokens.revoke_token(older, by=COMMAND_ACTOR)
    folder = settings.DATA_DIR / "homes" / f"notes-{Server.objects.get(slug='notes').pk}"
    files = {
        f"{older.pk}/db": "older db",
        f"{older.pk}/db-wal": "older journal",
        f"{older.pk}/work/first": "first",
        f"{older.pk}/linked/file": "beside a link",
        f"{newer.pk}/db": "newer db",
        f"{newer.pk}/work/second": "second",
        f"-{older.member_id}/tried": "from the console",
        f"{theirs.pk}/db": "their db",
        "9999/db": "of a deleted user",
        "cache/npm/memory.jsonl": "everyone's notes",
    }
    write_files(folder, files)
    (folder / str(newer.pk) / "linked").symlink_to(tmp_path)

    call_command("doctor", stdout=(output := StringIO()))
    call_command("doctor", stdout=StringIO())
    host = center.host("dev")
    expected = {
        "db": "newer db",
        "work/first": "first",
        "work/second": "second",
        "tried": "from the console",
        f"earlier-home-token-{older.pk}/db": "older db",
        f"earlier-home-token-{older.pk}/db-wal": "older journal",
        f"earlier-home-token-{older.pk}/linked/file": "beside a link",
    }
    assert {name: host.text("notes_read", path=name) for name in expected} == expected
    assert host.call("notes_read", path="/run/server/cache/npm/memory.jsonl").is_error
    assert center.host("ops1").text("notes_read", path="db") == "their db"
    assert not list(tmp_path.iterdir())

    assert read_all_files(folder / "set-aside") == ["everyone's notes", "of a deleted user"]
    assert len(list_events("server.cache_set_aside")) == 1
    assert str(folder / "set-aside") in output.getvalue()
    assert str(folder / "set-aside") in make_browser("admin").get("/").text
    assert "set-aside" not in make_browser("dev").get("/").text


@pytest.mark.long
def test_after_a_restore_no_new_user_or_server_gets_an_id_that_had_files_or_was_given_before(installed, tmp_path):
    installed.apply({"users": {"first": {}}})
    installed.output("backup", str(tmp_path / "backup"))
    installed.apply({"users": {"second": {}, "third": {}}})
    write_files(installed.data / "homes" / "notes-7", {"member-2/file": "of the second"})
    installed.output("restore", str(tmp_path / "backup"), "--replace")
    installed.apply({"users": {"new": {}}, "servers": {"notes": {"command": ["x"], "local": True}}})
    script = "from mcpcenter.models import *; print(User.objects.get(username='new').pk, Server.objects.get().pk)"
    assert installed.output("shell", "-v", "0", "-c", script).split() == ["4", "8"]
    assert read_all_files(installed.data / "homes" / "notes-7" / "member-2") == ["of the second"]


def test_a_new_database_gives_nobody_the_files_of_an_earlier_one(installed):
    write_files(installed.data / "homes" / "notes-1", {"member-1/file": "of an earlier user"})
    installed.apply({"users": {"new": {}}})
    script = "from mcpcenter.models import User; print(User.objects.get().pk)"
    assert installed.output("shell", "-v", "0", "-c", script).strip() == "2"


def test_an_upgrade_sets_aside_a_home_that_is_older_than_its_member(center):
    folder = home_folders.get_server_folder(Server.objects.get())
    dev = User.objects.get(username="dev")
    newest = User.objects.latest("pk").pk
    write_files(folder, {f"member-{newest + 1}/file": "of a user before the rollback"})
    center.apply({"users": {"added-by-the-release": {}}})
    write_files(folder, {f"member-{dev.pk}/file": "dev's"})
    check_homes_owners.run()
    assert read_all_files(folder / "set-aside") == ["of a user before the rollback"]
    assert read_all_files(folder / f"member-{dev.pk}") == ["dev's"]
