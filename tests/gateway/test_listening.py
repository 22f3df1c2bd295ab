"""Changes reach connected hosts."""

import pytest

from mcpcenter.actions.people import tokens
from mcpcenter.models import Token
from mcpcenter.queries.auth.actor import COMMAND_ACTOR
from tests.support.hosts import INITIALIZE, PROTOCOL_VERSIONS, SESSION_VERSION
from tests.support.waiting import wait_until

WATCHED = "test://watched-resource"


def connect_listener(center, user, protocol_version, uris=()):
    """Connect a host that listens for changes. Return it with the list that collects its notifications."""
    received = []
    listeners_before = len(center.service.subscribers.list_listeners())

    async def receive(message):
        received.append(getattr(message, "method", "").removeprefix("notifications/"))

    host = center.host(user, protocol_version, message_handler=receive)
    if protocol_version == SESSION_VERSION:
        for uri in uris:
            host.subscribe_resource(uri)
    else:
        listen = host.client.listen(tools_list_changed=True, prompts_list_changed=True, resource_subscriptions=uris)
        center.clients.enter_context(center.portal.wrap_async_context_manager(listen))
    wait_until(lambda: len(center.service.subscribers.list_listeners()) > listeners_before)
    return host, received


@pytest.mark.parametrize("protocol_version", PROTOCOL_VERSIONS)
def test_a_change_of_grants_reaches_those_whom_it_concerns(center, protocol_version):
    _, unconcerned = connect_listener(center, "dev", protocol_version)
    host, received = connect_listener(center, "outsider", protocol_version)
    center.apply({"users": {"outsider": {"grants": [{"server": "shop", "tools": ["echo"]}]}}})
    assert wait_until(lambda: received) == ["tools/list_changed"]
    assert "shop_echo" in host.names() and unconcerned == []


def test_a_servers_notice_brings_discovery_and_then_reaches_the_host(center, bazaar):
    center.add("bazaar", **bazaar.settings, tools={"get_grown": "low"})
    host, received = connect_listener(center, "dev", SESSION_VERSION)
    wait_until(lambda: host.call("bazaar_grow") and received)
    assert "bazaar_get_grown" in host.names()


@pytest.mark.parametrize("protocol_version", PROTOCOL_VERSIONS)
def test_a_subscriber_hears_of_updates_while_it_may_read_the_resource(center, bazaar, protocol_version):
    host, received = connect_listener(center, "dev", protocol_version, [WATCHED])
    _, others = connect_listener(center, "ops1", protocol_version)
    host.call("bazaar_touch", uri=WATCHED)
    assert wait_until(lambda: received) == ["resources/updated"]
    center.apply({"users": {"dev": {"grants": [{"server": "bazaar", "resources": [WATCHED], "deny": True}]}}})
    host.call("bazaar_touch", uri=WATCHED)
    wait_until(lambda: not bazaar.subscribed)
    assert received.count("resources/updated") == 1 and others == []


def test_a_subscription_outlives_a_restart_of_the_server_and_of_the_center(center, bazaar):
    host, received = connect_listener(center, "dev", SESSION_VERSION, [WATCHED])
    for restarted in (bazaar.served, center):
        restarted.stop()
        bazaar.subscribed.clear()
        restarted.start()
        received.clear()
        wait_until(lambda: host.call("bazaar_touch", uri=WATCHED) and "resources/updated" in received)


def test_a_revoked_token_loses_its_stream(center):
    connect_listener(center, "dev", SESSION_VERSION)
    tokens.revoke_token(Token.objects.get(), by=COMMAND_ACTOR)
    wait_until(lambda: not center.service.subscribers.list_listeners())


def test_a_token_has_only_so_many_sessions_at_once(center, stack, monkeypatch):
    for module in ("sessions", "listening"):
        monkeypatch.setattr(f"mcpcenter.gateway.{module}.MAX_SESSIONS_PER_TOKEN", 2)
    token = center.token("dev")
    http = center.http(token)
    opened = [{"Mcp-Session-Id": http.post("/mcp", json=INITIALIZE).headers["Mcp-Session-Id"]} for _ in range(5)]
    for session in opened[:2]:
        assert stack.enter_context(http.stream("GET", "/mcp", headers=session)).status_code == 200
    refused = http.post("/mcp", json=INITIALIZE)
    assert refused.status_code == 429 and "limit of 2 sessions" in refused.text
    assert center.http(center.token("dev")).post("/mcp", json=INITIALIZE).status_code == 200
