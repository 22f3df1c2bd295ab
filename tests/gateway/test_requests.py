"""The gateway checks each request, passes on exactly what it checked, and records the call."""

import json

import pytest

from tests.support.center import list_events, wait_for_event
from tests.support.hosts import INITIALIZE, PROTOCOL_VERSIONS, SESSION_VERSION, build_stateless_request, get_text
from tests.support.waiting import wait_until

ECHO = {"name": "shop_echo", "arguments": {"text": "x"}}


@pytest.fixture
def http(center):
    return center.http(center.token("dev"))


def post(http, content=None, path="/mcp", **headers):
    """Post a stateless call of the echo tool, with another body, path or headers where given."""
    body, usual = build_stateless_request("tools/call", ECHO)
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return http.post(
        path, content=content or json.dumps(body), headers=usual | {"Content-Type": "application/json"} | headers
    )


@pytest.mark.parametrize("protocol_version", PROTOCOL_VERSIONS)
def test_a_calls_record_is_complete(center, protocol_version):
    trace = "0af7651916cd43dd8448eb211c80319c"
    host = center.host(token=center.token("dev", name="laptop"), protocol_version=protocol_version)
    host.call_tool("shop_echo", {"text": "退款"}, meta={"traceparent": f"00-{trace}-b7ad6b7169203331-01"})
    record = wait_for_event("call.finished")
    expected = {
        "actor": "dev",
        "source": "127.0.0.1",
        "host": "test-host",
        "host_version": "1.2",
        "trace_id": trace,
        "server": "shop",
        "tool": "echo",
        "grade": "low",
        "arguments": {"text": "退款"},
        "decision": "allow",
        "reason": "granted",
        "outcome": "ok",
        "summary": "退款",
    }
    assert {key: record[key] for key in expected} == expected
    assert record["token"].startswith("laptop") and record["duration_ms"] > 0 and record["result_size"] > 40
    assert ("session" in record) == (protocol_version == SESSION_VERSION)


def test_long_arguments_are_cut_in_the_log_and_sent_whole(center):
    assert "100000 characters in all" in center.host("dev").text("shop_echo", text="长" * 100_000)
    record = wait_for_event("call.finished")
    assert record["arguments_cut"] and record["arguments_size"] > 300_000 > 17_000 > len(record["arguments"].encode())


def test_a_result_that_is_an_error_is_not_counted_as_a_success(center):
    assert center.host("dev").call("shop_get_reply", result={"content": [], "isError": True}).is_error
    assert wait_for_event("call.finished")["outcome"] == "error"


def test_bad_arguments_get_an_error_that_a_model_can_act_on(center, shop):
    refused = center.host("ops1").call("shop_refund", amount="ten")
    assert '"order" is missing: {"type":"string"}' in get_text(refused)
    assert '"amount": the value is not of type "number"' in get_text(refused)
    assert not list_events("call.held")


def test_a_batch_a_plain_text_body_and_a_false_header_are_refused(http, shop):
    assert post(http, json.dumps([build_stateless_request("tools/call", ECHO)[0]])).status_code == 400
    assert post(http, Content_Type="text/plain").status_code == 415
    assert post(http, Mcp_Name="shop_get_env").status_code == 400
    assert post(http, "{not json").json()["error"]["code"] == -32700
    assert shop.calls == []


def test_the_server_gets_what_was_checked_whatever_keys_were_repeated_or_recased(http, shop):
    body = json.dumps(
        build_stateless_request("tools/call", ECHO | {"Name": "drop_table", "ARGUMENTS": {"table": "t"}})[0]
    )
    assert post(http, body.replace('"params": {', '"params": {"name": "shop_drop_table", ')).status_code == 200
    assert [{key: value for key, value in call.items() if key != "_meta"} for call in shop.calls] == [
        ECHO | {"name": "echo"}
    ]


@pytest.mark.parametrize("path", ["/mcp", "/mcp/"])
def test_the_endpoint_never_redirects(http, path):
    assert post(http, path=path).status_code == 200


def test_a_web_page_cannot_reach_the_center(center, http):
    assert post(http, Origin="http://elsewhere.invalid").status_code == 403
    assert post(http, Origin="http://127.0.0.1:1").status_code == 403
    assert post(http, Host="rebound.invalid").status_code == 421
    assert post(http, Origin=center.url).status_code == 200
    assert http.get("/healthz", headers={"Host": "rebound.invalid"}).status_code == 400


def test_a_session_belongs_to_its_token_and_needs_no_version_header(center, http):
    session = {"Mcp-Session-Id": http.post("/mcp", json=INITIALIZE).headers["Mcp-Session-Id"]}
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": ECHO}
    assert http.post("/mcp", json=call, headers=session).status_code == 200
    assert wait_for_event("call.finished")["host"] == "bare\0"
    assert center.http(center.token("ops1")).post("/mcp", json=call, headers=session).status_code == 404
    assert http.post("/mcp", json=call).status_code == 400
    assert http.delete("/mcp", headers=session).status_code == 200
    assert http.post("/mcp", json=call, headers=session).status_code == 404


def test_a_request_past_a_limit_is_refused_with_the_limit(http, shop):
    assert "4 MiB" in post(http, b" " * (5 << 20)).text
    for depth in (70, 100_000):
        body = json.dumps(build_stateless_request("tools/call", ECHO)[0]).replace('"x"', "[" * depth + "]" * depth)
        assert "limit of 64" in post(http, body).text
    assert shop.calls == []


def test_repeated_and_unauthenticated_refusals_are_counted(center):
    host = center.host("dev")
    stranger = center.http("mcpc_guess")
    for _ in range(20):
        host.call("shop_add_note", text="again")
        assert post(stranger).status_code == 401
    for number in range(100):
        host.call("shop_add_note", text=str(number))
    center.flush_refusal_counts()
    wait_until(lambda: len(list_events("token.refused")) == 2)
    assert [record.get("repeats") for record in list_events("token.refused")] == [None, 19]
    refused = list_events("call.refused")
    assert len(refused) == 62 and sum(record.get("repeats", 1) for record in refused) == 120
