"""What servers say and ask reaches hosts, whichever protocol version each of them speaks."""

import json

import pytest
from mcp.shared.exceptions import MCPError
from mcp_types import CreateMessageResult, ElicitResult, ListRootsResult, PromptReference, Root, TextContent

from tests.servers import full_protocol as bazaar_server
from tests.servers import roots_in_completion
from tests.servers.full_protocol import FullProtocolServer
from tests.support.asgi_server import AsgiServer
from tests.support.center import list_events, wait_for_event
from tests.support.hosts import PROTOCOL_VERSIONS, SESSION_VERSION, build_stateless_request, get_text, get_ticket
from tests.support.programs import ROOT
from tests.support.waiting import wait_until

ASKS_ALL = "test_input_required_result_multiple_inputs"


def build_host_callbacks(name="张三", roots=("file:///home/member/project",), logs=None):
    """Return a host's callbacks, which answer each kind of question and collect log messages in `logs`."""

    async def elicit(context, params):
        return ElicitResult(action="accept", content={"name": name})

    async def sample(context, params):
        return CreateMessageResult(role="assistant", content=TextContent(text="Hello."), model="test")

    async def list_roots(context):
        return ListRootsResult(roots=[Root(uri=uri) for uri in roots])

    async def log(params):
        logs.append(params.data)

    return {
        "elicitation_callback": elicit,
        "sampling_callback": sample,
        "list_roots_callback": list_roots,
        "logging_callback": log,
    }


@pytest.mark.parametrize("sessions_only", [False, True], ids=["stateless-server", "session-server"])
@pytest.mark.parametrize("transport", ["http", "sse", "stdio"])
def test_any_host_version_works_with_any_server_version_over_every_transport(center, stack, transport, sessions_only):
    if transport == "stdio":
        command = bazaar_server.COMMAND + ["--sessions-only"] * sessions_only
        center.add("bazaar", command=command, read_folders=[str(ROOT / "tests")], sampling=True)
    else:
        server = FullProtocolServer(sessions_only)
        served = stack.enter_context(AsgiServer(server.http_app if transport == "http" else server.sse_app))
        center.add("bazaar", url=f"{served.url}/mcp", transport=transport, sampling=True)
    for protocol_version in PROTOCOL_VERSIONS:
        logs = []
        progress = []
        host = center.host(
            "dev", protocol_version, "/servers/bazaar/mcp", log_level="debug", **build_host_callbacks(logs=logs)
        )

        async def on_progress(done, total, message, progress=progress):
            progress.append(done)

        answers = json.loads(host.text(ASKS_ALL).removeprefix("state-ok"))
        assert answers["user_name"]["content"] == {"name": "张三"}
        assert answers["greeting"]["content"]["text"] == "Hello."
        assert answers["client_roots"]["roots"] == [{"uri": "file:///home/member/project"}]
        assert "step2" in host.text("test_input_required_result_multi_round")
        host.call_tool("test_tool_with_progress", progress_callback=on_progress)
        host.call("test_tool_with_logging")
        wait_until(lambda logs=logs, progress=progress: (len(logs), progress) == (3, [0, 50, 100]))
        assert host.read_resource("test://template/7/data").contents[0].text == "Read test://template/7/data"
        assert host.get_prompt("test_input_required_result_prompt").messages
    assert wait_for_event("call.finished", tool="test_input_required_result_multi_round")["asked"] == [
        "elicitation/create"
    ]
    wait_until(lambda: len(list_events("call.finished")) == len(list_events("call.started")) == 12)


@pytest.mark.parametrize("protocol_version", PROTOCOL_VERSIONS)
def test_logs_below_the_hosts_level_are_left_out(center, bazaar, protocol_version):
    logs = []
    host = center.host("dev", protocol_version, log_level="error", **build_host_callbacks(logs=logs))
    if protocol_version == SESSION_VERSION:
        host.set_logging_level("error")
    host.call("bazaar_test_tool_with_logging")
    assert wait_until(lambda: logs) == ["At error."]


@pytest.mark.parametrize("protocol_version", PROTOCOL_VERSIONS)
def test_sampling_needs_an_administrators_leave_even_from_a_server_that_asks_anyway(
    center, bazaar, protocol_version, monkeypatch
):
    center.add("bazaar", **bazaar.settings | {"sampling": False})
    host = center.host("dev", protocol_version, **build_host_callbacks())
    with pytest.raises(MCPError, match="This needs sampling"):
        host.call("bazaar_test_sampling")
    monkeypatch.setitem(bazaar_server.REQUIRED_CAPABILITIES, "sampling/createMessage", "roots")
    with pytest.raises(MCPError, match="the center does not allow it"):
        host.call("bazaar_test_sampling")


@pytest.mark.parametrize("protocol_version", PROTOCOL_VERSIONS)
def test_an_approved_call_may_ask_its_host_and_still_runs_once(center, bazaar, protocol_version):
    center.add("bazaar", **bazaar.settings, tools={"test_elicitation": "high"})
    host = center.host("ops1", protocol_version, **build_host_callbacks())
    ticket = get_ticket(host.call("bazaar_test_elicitation"))
    center.approve(ticket, "ops2")
    assert "张三" in get_text(host.resume(ticket))
    assert (len(list_events("call.started")), len(list_events("call.held"))) == (1, 1)


def test_only_the_token_that_was_asked_can_answer_and_only_once(center, bazaar):
    def post(token, **more):
        body, headers = build_stateless_request(
            "tools/call", {"name": "bazaar_test_elicitation"} | more, {"elicitation": {}}
        )
        return center.http(token).post("/mcp", json=body, headers=headers).json()

    token = center.token("dev")
    question = post(token)["result"]
    answer = {
        "requestState": question["requestState"],
        "inputResponses": {key: {"action": "decline"} for key in question["inputRequests"]},
    }
    assert "not valid here" in post(center.token("ops1"), **answer)["error"]["message"]
    assert "decline" in post(token, **answer)["result"]["content"][0]["text"]
    assert "not valid here" in post(token, **answer)["error"]["message"]


@pytest.mark.parametrize("protocol_version", PROTOCOL_VERSIONS)
def test_a_cancellation_reaches_the_server_and_the_record(center, bazaar, protocol_version):
    running = center.host("dev", protocol_version).start("bazaar_get_when_open")
    wait_until(lambda: bazaar.calls)
    running.cancel()
    wait_until(lambda: bazaar.cancelled)
    assert wait_for_event("call.finished")["outcome"] == "cancelled"


def test_a_cancellation_after_success_changes_nothing(center):
    host = center.host("dev", SESSION_VERSION)
    host.text("shop_echo", text="x")
    center.portal.call(host.client.session._dispatcher.notify, "notifications/cancelled", {"requestId": 2})
    host.text("shop_echo", text="y")
    assert [
        record["outcome"]
        for record in wait_until(lambda: list_events("call.finished")[1:] and list_events("call.finished"))
    ] == ["ok"] * 2


def test_a_completion_stays_one_when_the_server_asks_something_meanwhile(center):
    center.add("curious", command=roots_in_completion.COMMAND, sandbox=False)
    for protocol_version in PROTOCOL_VERSIONS:
        host = center.host("dev", protocol_version, "/servers/curious/mcp", **build_host_callbacks(logs=[]))
        completions = host.complete(PromptReference(name="greet"), {"name": "who", "value": ""}).completion.values
        assert completions == ["answered" if protocol_version == SESSION_VERSION else "refused"]
