"""Changes reach connected hosts."""

import pytest

from mcpcenter.actions.people import tokens
from mcpcenter.models import Token
from mcpcenter.queries.auth.actor import COMMAND_ACTOR
from tests.support.hosts import INITIALIZE, PROTOCOL_VERSIONS, SESSION_VERSION
from tests.support.waiting import wait_until

WATCHED = "test://watched-resource"


def listening(center, user, era, uris=()):
    """A host, and the notifications that it gets."""
    heard, before = [], len(center.service.subscribers.list_listeners())

    async def hear(message):
        heard.append(getattr(message, "method", "").removeprefix("notifications/"))

    host = center.host(user, era, message_handler=hear)
    if era == SESSION_VERSION:
        for uri in uris:
            host.subscribe_resource(uri)
    else:
        listen = host.client.listen(tools_list_changed=True, prompts_list_changed=True, resource_subscriptions=uris)
        center.clients.enter_context(center.portal.wrap_async_context_manager(listen))
    wait_until(lambda: len(center.service.subscribers.list_listeners()) > before)
    return host, heard


@pytest.mark.parametrize("era", PROTOCOL_VERSIONS)
def test_a_change_of_grants_reaches_those_whom_it_concerns(center, era):
    (_, unconcerned), (host, heard) = listening(center, "dev", era), listening(center, "outsider", era)
    center.apply({"users": {"outsider": {"grants": [{"server": "shop", "tools": ["echo"]}]}}})
    assert wait_until(lambda: heard) == ["tools/list_changed"]
    assert "shop_echo" in host.names() and unconcerned == []


def test_a_servers_notice_brings_discovery_and_then_reaches_the_host(center, bazaar):
    center.add("bazaar", **bazaar.settings, tools={"get_grown": "low"})
    host, heard = listening(center, "dev", SESSION_VERSION)
    wait_until(lambda: host.call("bazaar_grow") and heard)
    assert "bazaar_get_grown" in host.names()


@pytest.mark.parametrize("era", PROTOCOL_VERSIONS)
def test_a_subscriber_hears_of_updates_while_it_may_read_the_resource(center, bazaar, era):
    (host, heard), (_, others) = listening(center, "dev", era, [WATCHED]), listening(center, "ops1", era)
    host.call("bazaar_touch", uri=WATCHED)
    assert wait_until(lambda: heard) == ["resources/updated"]
    center.apply({"users": {"dev": {"grants": [{"server": "bazaar", "resources": [WATCHED], "deny": True}]}}})
    host.call("bazaar_touch", uri=WATCHED)
    wait_until(lambda: not bazaar.subscribed)
    assert heard.count("resources/updated") == 1 and others == []


def test_a_subscription_outlives_a_restart_of_the_server_and_of_the_center(center, bazaar):
    host, heard = listening(center, "dev", SESSION_VERSION, [WATCHED])
    for restarted in (bazaar.served, center):
        restarted.stop()
        bazaar.subscribed.clear()
        restarted.start()
        heard.clear()
        wait_until(lambda: host.call("bazaar_touch", uri=WATCHED) and "resources/updated" in heard)


def test_a_revoked_token_loses_its_stream(center):
    listening(center, "dev", SESSION_VERSION)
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
