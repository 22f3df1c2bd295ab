"""Checks that deleting a server or a user offers to delete their files."""

from io import StringIO

import pytest
from django.conf import settings
from django.core.management import call_command

from mcpcenter.models import Server, User
from tests.servers.misbehaving import MISBEHAVING_SERVER
from tests.support.center import list_events, make_browser


def list_written_files():
    return sorted(file.name for file in settings.DATA_DIR.glob("homes/*/*/of-*"))


@pytest.fixture
def notes(center):
    center.add("notes", command=MISBEHAVING_SERVER)
    for user in ("dev", "ops1"):
        center.host(user).text("notes_write", path=f"of-{user}")
    return Server.objects.get(slug="notes")


def test_the_console_offers_it_and_follows_no_link(center, notes, tmp_path):
    (tmp_path / "other").write_text("other")
    (next(settings.DATA_DIR.glob("homes/*/*/of-dev")).parent / "link").symlink_to(tmp_path)
    browser = make_browser("admin")
    page = f"/mcpcenter/user/{User.objects.get(username='dev').pk}/delete/"
    assert 'name="delete_files"' in browser.get(page).text
    form = {"post": "yes", "delete_files": "yes"}
    assert "Before you save" in browser.post(page, form).text and list_written_files() == ["of-dev", "of-ops1"]
    browser.post(page, form | {"_effect_seen": "yes"})
    assert list_written_files() == ["of-ops1"] and (tmp_path / "other").exists()

    page = f"/mcpcenter/server/{notes.pk}/delete/"
    assert 'name="delete_files"' in browser.get(page).text
    browser.post(page, form)
    assert not list(settings.DATA_DIR.glob("homes/*"))
    assert [event["title"] for kind in ("user", "server") for event in list_events(f"{kind}.files_deleted")] == [
        "dev",
        "notes",
    ]


def test_the_api_deletes_files_only_when_an_administrator_asks(center, notes):
    api = center.api("admin")
    assert center.api("ops1").delete("/servers/notes/?delete_files=true").status_code in (403, 404)
    assert api.delete("/servers/notes/?delete_files=perhaps").status_code == 400
    assert api.delete("/users/dev/").status_code == 204
    assert list_written_files() == ["of-dev", "of-ops1"]
    call_command("doctor", stdout=(output := StringIO()))
    assert "Files of deleted users" in output.getvalue()
    assert api.delete("/servers/notes/?delete_files=true").status_code == 204
    assert list_written_files() == []
