"""Discovery reads what a server offers over every transport and protocol version."""

import pytest

from bench.ports import free_port
from mcpcenter.models import Tool
from tests.servers.shop import COMMAND, Shop, define_tool
from tests.support.asgi_server import AsgiServer
from tests.support.center import make_browser
from tests.support.hosts import PROTOCOL_VERSIONS


@pytest.mark.parametrize("sessions_only", [False, True], ids=["stateless", "sessions"])
@pytest.mark.parametrize("transport", ["http", "sse", "stdio"])
def test_every_transport_and_version_is_discovered_past_its_first_page_and_called(
    center, stack, transport, sessions_only
):
    other = Shop(sessions_only)
    if transport == "stdio":
        center.add("other", command=COMMAND + ["--sessions-only"] * sessions_only)
    else:
        served = stack.enter_context(AsgiServer(other.http_app if transport == "http" else other.sse_app))
        center.add("other", url=f"{served.url}/mcp", transport=transport)
    assert Tool.objects.filter(server__slug="other").count() == len(other.tools)
    for version in PROTOCOL_VERSIONS:
        assert center.host("dev", version).text("other_echo", text="你好\n") == "你好\n"


def test_one_bad_tool_does_not_empty_the_list(center, shop):
    shop.tools["bad"] = {"name": "bad", "inputSchema": {"type": "nonsense"}}
    shop.tools["shapeless"] = {"name": "shapeless"}
    shop.tools["odd"] = define_tool("odd") | {"description": 5}
    shop.tools["nameless"] = {"inputSchema": {}}
    center.add("again", url=shop.url)
    names = center.host("dev").names()
    assert "again_echo" in names and not {"again_bad", "again_shapeless", "again_odd"} & set(names)
    assert make_browser("admin").get("/servers/again/review/").text.count("hosts will not see it") == 3


def test_a_later_discovery_never_renames_a_tool(center, shop):
    shop.tools["a.b"] = define_tool("a.b")
    center.rediscover()
    shop.tools = {"a_b": define_tool("a_b")} | shop.tools
    center.rediscover()
    names = dict(Tool.objects.values_list("name", "exposed_name"))
    assert names["a.b"] == "shop_a_b" != names["a_b"]


@pytest.mark.parametrize(
    ("connection", "why"),
    [
        ({"command": ["no-such-program"]}, "could not be started"),
        ({"url": f"http://127.0.0.1:{free_port()}/mcp"}, "cannot be reached"),
        ({"url": "http://127.0.0.1:1/mcp", "headers": {"X-Key": "${secret:later}"}}, "later is not stored yet"),
    ],
    ids=["command", "url", "secret"],
)
def test_a_server_that_does_not_answer_is_saved_and_says_why(center, connection, why):
    saved = center.api("admin").post("/servers/", json={"slug": "other"} | connection).json()
    assert why in saved["problem"]
    assert why in make_browser("admin").get(f"/mcpcenter/server/{saved['id']}/change/").text
