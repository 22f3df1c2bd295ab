"""Checks that each server gets the right credential, and that it stays secret."""

import json
import re
import time
from urllib.parse import parse_qsl, urlsplit

import pytest

from bench.ports import free_port
from mcpcenter.actions.credentials.secrets import store_secret
from mcpcenter.console.links import get_page_url
from mcpcenter.models import Account, Channel, Delivery, Server
from mcpcenter.notify import alerts
from mcpcenter.notify.messages import build_message
from mcpcenter.policy.masks.masker import MASK
from mcpcenter.policyfile.export import export_policy
from mcpcenter.queries.auth.actor import COMMAND_ACTOR
from tests.servers import shop as shop_server
from tests.servers.oauth_shop import OAuthShop
from tests.support.asgi_server import AsgiServer
from tests.support.center import apply_policy, dump_stored_data, make_browser
from tests.support.hosts import SESSION_VERSION, get_refusal, get_text
from tests.support.oauth_consent import give_consent
from tests.support.own_credentials import store_own_key
from tests.support.waiting import wait_until

OWN_KEY = {"auth": "personal", "headers": {"Authorization": "Bearer ${secret:key}"}, "owner": "owner"}
LOW = {"tools": {"echo": "low", "get_env": "low"}}


@pytest.fixture(params=[False, True], ids=["stateless", "sessions"])
def oauth_shop(request, stack):
    server = OAuthShop(sessions_only=request.param)
    server.served = stack.enter_context(AsgiServer(server.http_app))
    server.url = f"{server.served.url}/mcp"
    return server


def connect_account(user, slug="vault", allow=None):
    browser = make_browser(user)
    authorization_url = browser.post("/credentials/", {"connect": slug})["Location"]
    query = dict(parse_qsl(urlsplit(authorization_url).query))
    callback_url = (
        allow(user, authorization_url) if allow else f"{query['redirect_uri']}?code={user}&state={query['state']}"
    )
    return browser.get(callback_url, follow=True).text


def list_notified_people():
    Channel.objects.get_or_create(name="hook", kind="webhook", url="${secret:absent}", key="k")
    alerts.update_alerts()
    return {str(person) for delivery in Delivery.objects.all() for person in build_message(delivery).people}


def call_concurrently(hosts):
    """Make ten calls from each host at once. Return, for each host, whom the server took each call to be from."""
    calls_by_host = [[host.start("vault_echo", text="") for _ in range(10)] for host in hosts]
    return [[get_text(call.result()).split()[0] for call in calls] for calls in calls_by_host]


def test_two_members_reach_one_server_as_themselves_and_their_values_show_nowhere(center, oauth_shop, caplog):
    oauth_shop.bearers = {f"Key-of-{name}-1": name for name in ("owner", "dev", "ops1")} | {"Shared-key-1": "all"}
    store_secret("key", "Shared-key-1", by=COMMAND_ACTOR)
    assert center.apply({"servers": {"vault": {"url": oauth_shop.url} | OWN_KEY | LOW}})[0].cause == "no_lender"
    store_own_key("owner", "Key-of-owner-1")
    dev = center.host("dev")
    ops1 = center.host("ops1", SESSION_VERSION)
    refused = dev.call("vault_echo", text="")
    assert get_refusal(refused) == "no_credential" and f"{center.url}/credentials/" in get_text(refused)
    for name in ("dev", "ops1"):
        store_own_key(name, f"Key-of-{name}-1")
    assert call_concurrently([dev, ops1]) == [["dev"] * 10, ["ops1"] * 10]
    pages = ("/credentials/", "/api/v1/events/?limit=999", "/api/v1/calls/export/csv/", "/api/v1/servers/")
    seen = [make_browser(user).get(page).getvalue().decode() for user in ("dev", "admin") for page in pages]
    assert "Key-of" not in "".join([*seen, dev.text("vault_echo", text="Key-of-dev-1"), export_policy(), caplog.text])
    assert b"Key-of" not in dump_stored_data()


def test_one_members_expired_value_hurts_only_them_and_they_are_told(center, oauth_shop):
    oauth_shop.bearers = {"Key-of-owner-1": "owner", "Key-of-ops-1": "ops1", "Key-of-dev-2": "dev"}
    center.apply({"servers": {"vault": {"url": oauth_shop.url} | OWN_KEY | LOW}})
    for name, value in (("owner", "Key-of-owner-1"), ("ops1", "Key-of-ops-1"), ("dev", "Key-of-dev-1")):
        store_own_key(name, value)
    dev = center.host("dev")
    for _ in range(5):
        assert "has expired" in get_text(dev.call("vault_echo", text=""))
    assert center.host("ops1").text("vault_echo", text="").startswith("ops1")
    wait_until(lambda: list_notified_people() == {"dev"})
    assert "have expired: dev" in make_browser("owner").get(get_page_url(Server.objects.get(slug="vault"))).text
    store_own_key("dev", "Key-of-dev-2")
    assert dev.text("vault_echo", text="").startswith("dev")


def test_a_shared_credential_that_expires_is_shown_and_told(center, oauth_shop):
    oauth_shop.bearers = {"Shared-key-1": "all"}
    center.add("vault", url=oauth_shop.url, owner="owner", headers={"Authorization": "Bearer Shared-key-1"})
    oauth_shop.bearers.clear()
    assert center.host("dev").call("vault_echo", text="").is_error
    wait_until(lambda: list_notified_people() == {"owner", "admin"})
    assert "credential has expired" in make_browser("owner").get(get_page_url(Server.objects.get(slug="vault"))).text


def test_each_members_process_has_their_own_value(center):
    settings = {"command": shop_server.COMMAND, "sandbox": False, "env": {"WHO": "${secret:key}"}}
    center.apply({"servers": {"vault": settings | LOW | {"auth": "personal", "owner": "owner"}}})
    for name in ("owner", "dev", "ops1"):
        store_own_key(name, name)  # Too common to be masked, under a name that says nothing.
    dev = center.host("dev")
    ops1 = center.host("ops1")
    assert [json.loads(host.text("vault_get_env"))["WHO"] for host in (dev, ops1)] == ["dev", "ops1"]
    store_own_key("dev", "new")
    assert json.loads(dev.text("vault_get_env"))["WHO"] == "new"


def test_connected_accounts_are_each_members_own_and_end_with_them_or_the_address(center, oauth_shop):
    center.apply({"servers": {"vault": oauth_shop.oauth(auth="oauth", owner="owner") | LOW}})
    assert all("stored" in connect_account(name) for name in ("owner", "dev", "ops1"))
    assert "expired" in make_browser("ops2").get("/credentials/vault/callback/?code=dev&state=x", follow=True).text
    dev = center.host("dev")
    ops1 = center.host("ops1")
    assert call_concurrently([dev, ops1]) == [["dev"] * 10, ["ops1"] * 10]
    oauth_shop.bearers.clear()
    assert call_concurrently([dev]) == [["dev"] * 10] and oauth_shop.grants.count("refresh_token") == 1
    assert MASK in dev.text("vault_echo", text="")
    assert not re.search(rb"Access-0|Refresh-0|Client-secret", dump_stored_data())

    oauth_shop.bearers.clear()
    oauth_shop.refreshes.clear()
    assert "has expired" in get_text(dev.call("vault_echo", text=""))
    connect_account("dev")
    assert dev.text("vault_echo", text="").startswith("dev")
    apply_policy({"users": {"ops1": {"active": False}}})
    assert not Account.objects.filter(member__username="ops1").exists()
    center.apply({"servers": {"vault": oauth_shop.oauth(auth="oauth", url=oauth_shop.url + "?other")}})
    assert get_refusal(dev.call("vault_echo", text="")) == "no_credential"


def test_the_center_finds_an_authorization_server_and_registers_itself(center):
    """The server is the center's own address for the shop, which is protected as the specification requires."""
    center.apply(
        {"servers": {"vault": {"url": center.url + "/servers/shop/mcp", "auth": "oauth", "owner": "dev"} | LOW}}
    )
    assert "stored" in connect_account("dev", allow=give_consent)
    assert center.host("dev").text("vault_echo", text="twice through") == "twice through"


@pytest.mark.parametrize("oauth_shop", [False], indirect=True)
def test_client_credentials_are_renewed_early_and_once_by_two_processes(installed, shop, oauth_shop):
    oauth_shop.lifetime = 6
    other = free_port()
    installed.serve()
    installed.serve(port=other)
    policy = shop.policy()
    installed.apply(policy | {"servers": {"vault": oauth_shop.oauth(auth="client_credentials") | LOW}})
    renew_at = time.monotonic() + oauth_shop.lifetime / 2
    token = installed.token("dev")
    hosts = [installed.host(token=token), installed.host(token=token, url=f"http://127.0.0.1:{other}")]
    oauth_shop.lifetime = 3600
    wait_until(lambda: call_concurrently(hosts) == [["center"] * 10] * 2 and time.monotonic() > renew_at)
    assert call_concurrently(hosts) == [["center"] * 10] * 2 and oauth_shop.grants == ["client_credentials"] * 2
