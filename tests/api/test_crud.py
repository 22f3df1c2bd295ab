"""The API adds, changes and lists rows for those who may, and says why it refuses a request."""

import pytest
from django.core.management import call_command

from mcpcenter.actions import edits
from mcpcenter.models import Server
from tests.support.waiting import wait_until


def test_the_whole_job_can_be_done_through_the_api(empty_center, shop):
    empty_center.apply({"users": {"admin": {"admin": True}}})
    api = empty_center.api("admin")
    assert api.post("/servers/", json={"slug": "shop", "url": shop.url}).json()["problem"] is None
    [echo] = api.get("/tools/", params={"server": "shop", "name": "echo"}).json()["results"]
    assert (echo["state"], echo["suggested_grade"]) == ("unreviewed", "low")
    assert api.patch(f"/tools/{echo['id']}/", json={"grade": "low"}).json()["state"] == "active"
    api.post("/users/", json={"username": "bot", "kind": "service"}).raise_for_status()
    api.post("/roles/", json={"name": "bots"}).raise_for_status()
    api.post("/memberships/", json={"role": "bots", "member": "bot"}).raise_for_status()
    api.post("/grants/", json={"role": "bots", "server": "shop", "up_to": "low"}).raise_for_status()
    token = api.post("/tokens/", json={"member": "bot"}).json()["token"]
    assert empty_center.host(token=token).text("shop_echo", text="退款") == "退款"
    assert token not in api.get("/tokens/").text
    wait_until(lambda: api.get("/calls/", params={"member": "bot", "search": "退款"}).json()["results"])
    wait_until(lambda: api.get("/tokens/").json()["results"][0]["last_used_at"])
    assert 'mcpcenter_calls_total{outcome="ok",server="shop"} 1' in api.get(f"{empty_center.url}/metrics").text


def test_lists_are_paged(center):
    api = center.api("admin")
    first = api.get("/users/?limit=5").json()
    second = api.get(first["next"]).json()
    assert set(first) == {"next", "results"} and (len(second["results"]), second["next"]) == (3, None)


@pytest.mark.parametrize(
    "change",
    [{"url": "http://127.0.0.1:1/mine"}, {"headers": {"X": "${secret:other}"}}, {"owner": None}, {"enabled": False}],
)
def test_an_owner_describes_a_server_but_cannot_point_it_anywhere(center, shop, change):
    api = center.api("owner")
    assert api.patch("/servers/shop/", json={"title": "商店"}).status_code == 200
    assert api.patch("/servers/shop/", json=change).status_code == 403
    assert api.patch("/servers/shop/", json={"url": "", "command": ["sh"], "transport": "stdio"}).status_code == 403
    assert Server.objects.get().url == shop.url


def test_a_member_sees_only_what_is_theirs(center):
    center.host("ops1").text("shop_echo", text="theirs")
    center.host("dev").text("shop_echo", text="mine")
    api = center.api("dev")
    calls = wait_until(lambda: api.get("/calls/").json()["results"])
    assert [call["arguments"] for call in calls] == [{"text": "mine"}]
    assert "url" not in api.get("/servers/shop/").json()
    assert {tool["grade"] for tool in api.get("/tools/").json()["results"]} == {"low"}
    for name, key in (("users", "username"), ("tokens", "member"), ("events", "actor")):
        assert {row[key] for row in api.get(f"/{name}/").json()["results"]} == {"dev"}


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("/grants/", {"role": "ops", "server": "shop", "tools": ["x"], "denny": True}, "no such field"),
        ("/grants/", {"role": "ops", "up_to": "low"}, "required"),
        ("/grants/", {"server": "shop", "up_to": "low"}, "role or to one member"),
        ("/servers/", {"slug": "Shop!", "url": "http://127.0.0.1:1"}, "Start with a letter"),
        ("/servers/", {"slug": "x", "url": "http://127.0.0.1:1", "docs": "javascript:alert(1)"}, "http://"),
        ("/servers/", {"slug": "x", "command": "ls"}, "Expected a list"),
        ("/users/", {"username": "DEV"}, "exists already"),
        ("/users/", [], "Expected a dictionary"),
        ("/memberships/", {"role": "developer", "member": "dev"}, "member already"),
        ("/tokens/", {"expires_at": "2001-01-01T00:00Z"}, "past"),
        ("/tokens/", {"roles": ["nope"]}, "does not exist"),
    ],
)
def test_bad_input_gets_its_cause(center, path, body, cause):
    reply = center.api("admin").post(path, json=body)
    assert reply.status_code == 400 and cause in reply.text


def test_an_administrator_cannot_make_a_persons_token(center):
    assert center.api("admin").post("/tokens/", json={"member": "ops2", "kind": "api"}).status_code == 403


def test_the_openapi_description_is_valid(database, tmp_path):
    call_command("spectacular", "--validate", "--fail-on-warn", "--file", tmp_path / "schema.yaml")
    assert "/api/v1/approvals/{id}/approve/" in (tmp_path / "schema.yaml").read_text()


def test_a_server_that_is_deleted_while_its_save_waits_for_discovery_gives_404(center, shop, monkeypatch):
    monkeypatch.setattr(
        "mcpcenter.api.views.servers.discover_servers", lambda servers, by: edits.delete(servers[0], by=by)
    )
    reply = center.api("admin").post("/servers/", json={"slug": "brief", "url": shop.url})
    assert (reply.status_code, reply.json()["detail"]) == (404, "It was deleted meanwhile.")
