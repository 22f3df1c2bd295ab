"""Promise 9: values arrive as they were sent, and a result says what the center has changed in it."""

import pytest

from tests.servers.full_protocol import AUDIO, IMAGE
from tests.servers.shop import COMMAND, Shop
from tests.support.asgi_server import AsgiServer
from tests.support.hosts import INITIALIZE

RICH_TOOL = {
    "name": "get_reply",
    "title": "回复",
    "inputSchema": {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "$defs": {"anything": {"type": "object"}},
        "properties": {"result": {"$ref": "#/$defs/anything"}, "zeta": {"default": None}, "alpha": True},
    },
    "outputSchema": {"type": "object", "x-unknown": 1},
    "annotations": {"readOnlyHint": True, "futureHint": "yes"},
    "icons": [{"src": "data:image/png;base64,AA=="}],
    "_meta": {"example.com/key": [1, None]},
    "fromTheFuture": {"nested": None},
}
RICH_RESULT = {
    "content": [IMAGE | {"novel": 1}, AUDIO, {"type": "text", "text": "\0 \u2028 😀 \\ 退款"}, {"type": "hologram"}],
    "structuredContent": {"big": 2**70, "small": 1e-7, "whole": 1.0, "none": None, "empty": {}},
    "_meta": {"example.com/key": None},
    "fromTheFuture": [[]],
}


def make_sender(center, stateless):
    """Return a function that sends a raw request to the server `rich`, and returns the JSON reply."""
    token = center.token("dev")
    if stateless:
        return lambda method, params: center.post(token, method, params, "/servers/rich/mcp").json()
    http = center.http(token)
    http.headers["Mcp-Session-Id"] = http.post("/mcp", json=INITIALIZE).headers["Mcp-Session-Id"]
    return lambda method, params: http.post(
        "/servers/rich/mcp", json=INITIALIZE | {"method": method, "params": params}
    ).json()


@pytest.mark.parametrize("stateless", [True, False], ids=["stateless-host", "session-host"])
@pytest.mark.parametrize("sessions_only", [False, True], ids=["stateless-server", "session-server"])
def test_definitions_requests_results_and_errors_arrive_as_they_were_sent(center, stack, stateless, sessions_only):
    server = Shop(sessions_only)
    server.tools = {"get_reply": RICH_TOOL}
    center.add("rich", url=stack.enter_context(AsgiServer(server.http_app)).url + "/mcp", max_result_chars=0)
    send = make_sender(center, stateless)
    listed = send("tools/list", {})["result"]["tools"][1]
    assert listed == RICH_TOOL and list(listed["inputSchema"]["properties"]) == ["result", "zeta", "alpha"]

    call = {"name": "get_reply", "arguments": {"result": RICH_RESULT}, "_meta": {"example.com/sent": 1}, "novel": 2}
    result = send("tools/call", call)["result"]
    if stateless:  # That protocol version adds these to every result.
        assert result.pop("resultType") == "complete" and result["_meta"].pop("io.modelcontextprotocol/serverInfo")
    assert result["_meta"].pop("mcpcenter/trace_id")
    assert repr(result) == repr(RICH_RESULT)
    assert (server.calls[0]["novel"], server.calls[0]["_meta"]["example.com/sent"]) == (2, 1)

    error = {"code": 4711, "message": "No.", "data": {"why": [None]}}
    assert send("tools/call", {"name": "get_reply", "arguments": {"result": {"error": error}}})["error"] == error


def test_they_arrive_intact_over_stdio_too(center):
    center.add("rich", command=[*COMMAND, "--sessions-only"])
    call = {"name": "get_reply", "arguments": {"result": RICH_RESULT}}
    result = make_sender(center, stateless=False)("tools/call", call)["result"]
    assert result["_meta"].pop("mcpcenter/trace_id")
    assert repr(result) == repr(RICH_RESULT)


def test_a_result_says_when_something_in_it_was_masked(center, shop):
    center.add("rich", url=shop.url, headers={"X-Api-Key": "a-very-Secret-1"})
    call = {
        "name": "get_reply",
        "arguments": {"result": {"content": [], "structuredContent": {"key": "a-very-Secret-1"}}},
    }
    result = make_sender(center, stateless=False)("tools/call", call)["result"]
    assert result["_meta"]["mcpcenter/masked"] is True and "masked" in result["content"][0]["text"]


def test_arguments_that_travel_in_headers_are_checked_and_passed_on(center, shop):
    shop.tools["echo"]["inputSchema"]["properties"]["text"]["x-mcp-header"] = "Text"
    center.add("rich", url=shop.url)
    host = center.host("dev")
    host.list_tools()
    assert host.text("rich_echo", text="here") == "here"
    assert shop.headers[-1]["mcp-param-text"] == "here"
    assert (
        center.post(center.token("dev"), "tools/call", {"name": "rich_echo", "arguments": {"text": "x"}}).status_code
        == 400
    )
