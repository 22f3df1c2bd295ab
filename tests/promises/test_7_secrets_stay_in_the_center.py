"""Promise 7: secrets are encrypted at rest, and appear in nothing that the center shows or records."""

import json
import shutil
import sys

import pytest
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured

from audit import master_key
from mcpcenter.actions.credentials import key_rotation
from mcpcenter.actions.credentials.secrets import store_secret
from mcpcenter.actions.operations.setup_and_upgrade import prepare_installation
from mcpcenter.models import Secret, Server
from mcpcenter.policy.masks.masker import MASK
from mcpcenter.policyfile.export import export_policy
from mcpcenter.queries.auth.actor import COMMAND_ACTOR
from tests.servers import shop as shop_server
from tests.support.center import apply_policy, dump_stored_data, make_browser, wait_for_event
from tests.support.hosts import get_text, get_ticket
from tests.support.waiting import wait_until

SECRET = "s3cr3t-Planted-Value-42"


@pytest.fixture
def center_with_secret(center, shop):
    """Provide a center that sends SECRET to the shop as a bearer token."""
    store_secret("key", SECRET, by=COMMAND_ACTOR)
    center.apply(shop.policy(headers={"Authorization": "Bearer ${secret:key}"}))
    return center


def test_the_server_gets_its_secret_and_never_the_callers_token(center_with_secret, shop):
    token = center_with_secret.token("dev")
    center_with_secret.host(token=token).text("shop_echo", text="x")
    assert shop.headers[-1]["authorization"] == f"Bearer {SECRET}"
    assert token not in repr((shop.headers, shop.calls))


def test_a_planted_secret_is_found_nowhere(center_with_secret, shop, caplog):
    token = center_with_secret.token("ops1")
    host = center_with_secret.host(token=token)
    echoed = host.call("shop_echo", text=f"it is {SECRET}, and mine is {token}")
    assert f"it is {MASK}" in get_text(echoed) and "masked sensitive values" in get_text(echoed)
    failing = {"name": "shop_get_reply", "arguments": {"result": {"error": {"code": 1, "message": SECRET}}}}
    shop.tools["echo"]["description"] = f"Uses {SECRET}"
    center_with_secret.rediscover()
    ticket = get_ticket(host.call("shop_refund", order=SECRET, amount=1))
    wait_for_event("call.finished", tool="echo")
    seen = [
        echoed.model_dump_json(),
        center_with_secret.post(token, "tools/call", failing).text,
        export_policy(),
        caplog.text,
    ]
    browser = make_browser("admin")
    server = Server.objects.get()
    lists = ("servers", "tools", "secrets", "tokens", "approvals", "calls", "events", "config/cursor")
    pages = [
        *(f"/api/v1/{name}/" for name in lists),
        *(f"/mcpcenter/secret/{Secret.objects.get().pk}/change/", f"/mcpcenter/server/{server.pk}/change/"),
        *(f"/approvals/{ticket}/", "/servers/shop/review/", "/mcpcenter/call/", "/audit/event/"),
    ]
    for page in pages:
        reply = browser.get(page)
        assert reply.status_code == 200
        seen.append(reply.text)
    for planted in (SECRET, token):
        assert planted not in "".join(seen)
        assert planted.encode() not in dump_stored_data()


@pytest.mark.parametrize(
    "connection",
    [
        {"url": "http://127.0.0.1:1/mcp", "headers": {"Authorization": f"Bearer {SECRET}"}},
        {"url": f"http://127.0.0.1:1/mcp?api_key={SECRET}&page=1"},
        {"url": f"http://me:{SECRET}@127.0.0.1:1/mcp"},
        {"command": ["none"], "env": {"GITHUB_TOKEN": SECRET, "DSN": f"postgres://me:{SECRET}@127.0.0.1/db"}},
        {"command": ["none", "--token", SECRET, f"--api-key={SECRET}", "--header", f"X-Key: {SECRET}"]},
    ],
)
def test_a_credential_typed_into_a_server_moves_to_the_store(empty_center, connection):
    empty_center.apply({"servers": {"typed": connection}})
    assert SECRET.encode() not in dump_stored_data()
    assert {secret.reveal() for secret in Secret.objects.all()} == {SECRET}
    assert apply_policy({"servers": {"typed": connection}}).changes == []


def test_a_process_gets_a_clean_environment_and_cannot_show_its_secret(center, monkeypatch):
    monkeypatch.setenv("CENTERS_OWN", "private")
    center.add("piped", command=shop_server.COMMAND, env={"API_TOKEN": SECRET, "MODE": "test"})
    environment = json.loads(center.host("dev").call("piped_get_env").content[0].text)
    assert set(environment) - {"PWD"} == {
        "PATH",
        "HOME",
        "LANG",
        "npm_config_cache",
        "UV_CACHE_DIR",
        "API_TOKEN",
        "MODE",
    }
    assert environment["API_TOKEN"] == MASK


def test_a_secret_that_a_dying_process_prints_is_masked(empty_center):
    printing = [sys.executable, "-c", "import os, sys; sys.exit('bad token ' + os.environ['TOKEN'])"]
    [health] = empty_center.apply(
        {"servers": {"dying": {"command": printing, "sandbox": False, "env": {"TOKEN": SECRET}}}}
    )
    assert health.detail == f"bad token {MASK}"


def test_an_argument_that_is_named_like_a_password_is_not_logged(center, shop):
    center.host("dev").text("shop_echo", text="x", login={"password": "hunter2", "user": "me"})
    assert shop.ran("echo")[0]["login"]["password"] == "hunter2"
    assert wait_for_event("call.finished")["arguments"]["login"] == {"password": MASK, "user": "me"}


def test_a_missing_or_wrong_key_stops_the_start_and_none_is_made(database, settings, tmp_path):
    settings.MASTER_KEY_FILE = tmp_path / "master.key"
    with pytest.raises(ImproperlyConfigured, match="master key is missing"):
        prepare_installation()
    assert not settings.MASTER_KEY_FILE.exists()
    settings.MASTER_KEY = "another key that is quite long enough"
    with pytest.raises(ImproperlyConfigured, match="not the one that this database was made with"):
        prepare_installation()


def test_a_secret_in_a_file_is_rotated_without_a_restart(center, shop, tmp_path):
    file = tmp_path / "token"
    file.write_bytes(b"\xef\xbb\xbffirst-Value-1\r\n")
    policy = shop.policy(headers={"X-Key": "${secret:key}"}) | {"secrets": {"key": {"file": str(file)}}}
    center.apply(policy)
    host = center.host("dev")
    assert MASK in host.text("shop_echo", text="first-Value-1") and shop.headers[-1]["x-key"] == "first-Value-1"
    file.write_text("second-Value-2")
    wait_until(lambda: not host.call("shop_echo", text="x").is_error and shop.headers[-1]["x-key"] == "second-Value-2")
    assert b"second-Value-2" not in dump_stored_data()
    assert str(file) in export_policy() and apply_policy(export_policy()).changes == []
    file.unlink()
    wait_until(lambda: "its source is empty" in get_text(host.call("shop_echo", text="x")))


def test_only_administrators_point_at_sources_and_never_at_the_centers_own(center, shop, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", SECRET)
    pointing = {"name": "key", "source": "env", "location": "SHOP_KEY"}
    admin = center.api("admin")
    assert center.api("owner").post("/secrets/", json=pointing).status_code == 403
    for source, location in (("env", "MCPCENTER_SECRET_KEY"), ("file", str(settings.MASTER_KEY_FILE)), ("file", "a")):
        assert admin.post("/secrets/", json=pointing | {"source": source, "location": location}).status_code == 400
    assert SECRET not in admin.post("/secrets/", json=pointing).raise_for_status().text
    center.apply(shop.policy(headers={"X-Key": "${secret:key}"}))
    assert shop.headers[-1]["x-key"] == SECRET


def test_keys_are_rotated_under_a_running_center_and_the_master_under_a_stopped_one(installed, shop):
    installed.output("secret", "key", stdin=SECRET)
    installed.apply(shop.policy(headers={"X-Key": "${secret:key}"}))
    serving = installed.serve()
    host = installed.host("ops1")
    ticket = get_ticket(host.call("shop_refund", order="1", amount=1))
    installed.output("rotate_keys")
    assert get_ticket(host.call("shop_refund", order="1", amount=1)) == ticket
    assert "Stop `serve`" in installed.run("rotate_keys", "--master").stderr
    keys = [row["key"] for row in installed.api("admin").get("/events/").json()["results"]]
    assert keys[0] > keys[-1]
    serving.stop()
    old = (installed.data / "master.key").read_text()
    installed.output("rotate_keys", "--master")
    installed.serve()
    installed.approve(ticket, "ops2")
    assert get_text(host.resume(ticket)) == "refund done" and shop.headers[-1]["x-key"] == SECRET
    assert "intact" in installed.output("verify_audit")
    installed.env["MCPCENTER_SECRET_KEY"] = old
    assert "not the one that this database was made with" in installed.run("verify_audit").stderr


def test_a_master_key_rotation_that_was_cut_short_is_finished(database, settings, tmp_path):
    settings.MASTER_KEY_FILE = shutil.copy(settings.MASTER_KEY_FILE, tmp_path / "master.key")
    store_secret("key", SECRET, by=COMMAND_ACTOR)
    key_rotation.replace_master_key(master_key.create_draft(), by=COMMAND_ACTOR)
    prepare_installation()
    assert Secret.reveal_matching() == {"key": SECRET}
