import json
import sys

import pytest
from django.apps import apps
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured

from mcpcenter.actions.installation import prepare
from mcpcenter.actions.secrets import store
from mcpcenter.models import Secret, Server
from mcpcenter.policy.masking import MASK
from mcpcenter.policyfile.export import export
from mcpcenter.queries.actor import COMMAND
from tests.parts.center import apply_policy, browser_of, event
from tests.parts.hosts import text_of, ticket_of
from tests.servers import shop as shop_server

SECRET = "s3cr3t-Planted-Value-42"


def all_that_is_stored():
    rows = repr([list(model.objects.values_list()) for model in apps.get_models() if hasattr(model, "objects")])
    return rows.encode() + b"".join(file.read_bytes() for file in settings.DATA_DIR.glob("*") if file.is_file())


@pytest.fixture
def guarded(center, shop):
    store("key", SECRET, by=COMMAND)
    center.apply(shop.policy(headers={"Authorization": "Bearer ${secret:key}"}))
    return center


def test_the_server_gets_its_secret_and_never_the_callers_token(guarded, shop):
    token = guarded.token("dev")
    guarded.host(token=token).text("shop_echo", text="x")
    assert shop.headers[-1]["authorization"] == f"Bearer {SECRET}"
    assert token not in repr((shop.headers, shop.calls))


def test_a_planted_secret_is_found_nowhere(guarded, shop, caplog):
    token = guarded.token("ops1")
    host = guarded.host(token=token)
    echoed = host.call("shop_echo", text=f"it is {SECRET}, and mine is {token}")
    assert f"it is {MASK}" in text_of(echoed) and "masked sensitive values" in text_of(echoed)
    failing = {"name": "shop_get_reply", "arguments": {"result": {"error": {"code": 1, "message": SECRET}}}}
    shop.tools["echo"]["description"] = f"Uses {SECRET}"
    guarded.rediscover()
    ticket = ticket_of(host.call("shop_refund", order=SECRET, amount=1))
    event("call.finished", tool="echo")
    seen = [echoed.model_dump_json(), guarded.post(token, "tools/call", failing).text, export(), caplog.text]
    browser, server = browser_of("admin"), Server.objects.get()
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
        assert planted.encode() not in all_that_is_stored()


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
    assert SECRET.encode() not in all_that_is_stored()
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
    assert event("call.finished")["arguments"]["login"] == {"password": MASK, "user": "me"}


def test_a_missing_or_wrong_key_stops_the_start_and_none_is_made(database, settings, tmp_path):
    settings.MASTER_KEY_FILE = tmp_path / "master.key"
    with pytest.raises(ImproperlyConfigured, match="master key is missing"):
        prepare()
    assert not settings.MASTER_KEY_FILE.exists()
    settings.MASTER_KEY = "another key that is quite long enough"
    with pytest.raises(ImproperlyConfigured, match="not the one that this database was made with"):
        prepare()
