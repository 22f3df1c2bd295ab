"""Promise 1: a tool is neither listed nor callable until a grant allows it."""

import pytest
from mcp.shared.exceptions import MCPError

from tests.support.center import wait_for_event
from tests.support.hosts import PROTOCOL_VERSIONS, get_refusal

ADDRESSES = [("/mcp", "shop_"), ("/roles/developer/mcp", "shop_"), ("/servers/shop/mcp", "")]


def test_a_member_without_grants_sees_and_calls_nothing(center, shop):
    for user in ("outsider", "admin", "owner"):
        host = center.host(user)
        assert host.names() == ["center_continue"]
        assert get_refusal(host.call("shop_echo", text="x")) == "not_granted"
    assert shop.calls == []


@pytest.mark.parametrize("protocol_version", PROTOCOL_VERSIONS)
@pytest.mark.parametrize(("path", "prefix"), ADDRESSES)
def test_what_is_not_listed_cannot_be_called_at_any_address(center, shop, protocol_version, path, prefix):
    host = center.host("dev", protocol_version, path)
    low = {prefix + name for name in ("echo", "get_env", "get_reply", "get_when_open")}
    assert set(host.names()) == low | {"center_continue"}
    assert host.text(prefix + "echo", text="你好") == "你好"
    assert get_refusal(host.call(prefix + "add_note", text="x")) == "not_granted"
    assert get_refusal(host.call(prefix + "unheard_of")) == "unreviewed"
    with pytest.raises(MCPError, match="Nothing of that name"):
        host.call(prefix + "Echo", text="x")
    assert [call["name"] for call in shop.calls] == ["echo"]
    assert wait_for_event("call.refused", tool="add_note")["actor"] == "dev"


def test_a_deny_from_another_role_holds_at_a_roles_address(center):
    center.apply(
        {"roles": {"careful": {"members": ["dev"], "grants": [{"server": "shop", "tools": ["ec*"], "deny": True}]}}}
    )
    host = center.host("dev", path="/roles/developer/mcp")
    assert "shop_echo" not in host.names()
    assert get_refusal(host.call("shop_echo", text="x")) == "denied"


def test_a_roles_address_is_for_its_members_and_gives_only_that_role(center):
    assert center.post(center.token("dev"), "tools/list", path="/roles/ops/mcp").status_code == 403
    center.apply({"roles": {"值班": {"members": ["ops1"], "grants": [{"server": "shop", "tools": ["echo"]}]}}})
    assert center.host("ops1", path="/roles/值班/mcp").names() == ["center_continue", "shop_echo"]


@pytest.mark.parametrize("narrowing", [{"roles": ["developer"]}, {"tools": ["shop_get_*"]}, {"servers": ["other"]}])
def test_a_narrowed_token_cannot_reach_the_rest_of_its_members_tools(center, shop, narrowing):
    center.apply({"servers": {"other": {"url": shop.url}}})
    host = center.host(token=center.token("ops1", **narrowing))
    assert "shop_add_note" not in host.names()
    assert get_refusal(host.call("shop_add_note", text="x")) == "token_narrowed"


def test_an_api_token_cannot_call_tools(center, shop):
    reply = center.post(center.token("ops1", api=True), "tools/call", {"name": "shop_get_env"})
    assert (reply.status_code, shop.calls) == (403, [])
    assert "Only a host token can call tools" in reply.text
