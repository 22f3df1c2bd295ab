"""Promise 10: one bad server or caller hurts only itself, and a restart needs no action in any host."""

from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from mcp.shared.exceptions import MCPError

from bench.ports import free_port
from mcpcenter.upstream.connections.backoff import MAX_PAUSE_SECONDS
from tests.servers.misbehaving import MISBEHAVING_SERVER
from tests.servers.shop import Shop
from tests.support.asgi_server import AsgiServer
from tests.support.center import list_events, wait_for_event
from tests.support.hosts import INITIALIZE, PROTOCOL_VERSIONS, build_stateless_request, get_refusal, get_text
from tests.support.waiting import wait_until

ECHO = {"name": "shop_echo", "arguments": {"text": "x"}}


@pytest.fixture
def backoff_clock(monkeypatch):
    """Stop the clock by which a pause after failures ends, until the test adds to its `seconds`."""
    clock = SimpleNamespace(seconds=0, monotonic=lambda: clock.seconds)
    monkeypatch.setattr("mcpcenter.upstream.connections.backoff.time", clock)
    return clock


@pytest.mark.parametrize("protocol_version", PROTOCOL_VERSIONS)
def test_a_hosts_next_call_works_after_the_center_restarts(center, protocol_version):
    host = center.host("dev", protocol_version)
    host.text("shop_echo", text="before")
    center.stop()
    center.start()
    assert host.text("shop_echo", text="after") == "after"
    wait_until(lambda: len(list_events("call.finished")) == 2)
    assert len({(record["host"], record.get("session")) for record in list_events("call.finished")}) == 1


def test_a_session_works_on_another_process(installed, shop):
    installed.apply(shop.policy())
    installed.serve()
    other = free_port()
    installed.serve(port=other)
    http = installed.http(installed.token("dev"))
    http.headers["Mcp-Session-Id"] = http.post("/mcp", json=INITIALIZE).headers["Mcp-Session-Id"]
    reply = http.post(f"http://127.0.0.1:{other}/mcp", json=INITIALIZE | {"method": "tools/call", "params": ECHO})
    assert reply.json()["result"]["content"][0]["text"] == "x"


@pytest.mark.parametrize("transport", ["http", "sse"])
@pytest.mark.parametrize(("had_sessions", "has_sessions"), [(True, True), (True, False), (False, True)])
def test_a_hosts_next_call_works_after_a_server_restarts_even_in_another_version(
    center, stack, transport, had_sessions, has_sessions
):
    server = Shop(had_sessions)
    served = stack.enter_context(AsgiServer(server.http_app if transport == "http" else server.sse_app))
    center.add("other", url=f"{served.url}/mcp", transport=transport)
    host = center.host("dev")
    host.text("other_echo", text="before")
    served.stop()
    server.sessions_only = has_sessions
    served.start()
    assert host.text("other_echo", text="after") == "after"
    assert len(server.calls) == 2


def test_a_dead_server_fails_clearly_stays_listed_is_left_alone_and_recovers(center, shop, backoff_clock):
    host = center.host("dev")
    shop.served.stop()
    for _ in range(3):
        assert 'The server "shop" gave no answer. It cannot be reached' in get_text(host.call("shop_echo", text="x"))
    assert center.rediscover().is_down and "shop_echo" in host.names()
    shop.served.start()
    assert "did not run" in get_text(host.call("shop_echo", text="x"))
    backoff_clock.seconds += MAX_PAUSE_SECONDS
    assert host.text("shop_echo", text="x") == "x"
    assert len(shop.calls) == 1


def test_a_crashed_process_restarts_with_back_off_and_only_for_its_caller(center, backoff_clock):
    center.add("bad", command=MISBEHAVING_SERVER)
    crasher = center.host("dev")
    other = center.host("ops1")
    other.text("bad_remember", text="kept")
    for _ in range(2):
        assert "Its process ended. The call may have run" in get_text(crasher.call("bad_crash"))
    assert "The call did not run" in get_text(crasher.call("bad_echo", text="x"))
    assert other.text("bad_recall") == '["kept"]'
    backoff_clock.seconds += MAX_PAUSE_SECONDS
    assert crasher.text("bad_echo", text="x") == "x"


@pytest.mark.parametrize(("grade", "retried"), [("low", True), ("medium", False)])
def test_only_low_tools_are_retried(center, grade, retried):
    center.add("bad", command=MISBEHAVING_SERVER, retries=2, tools={"crash_once": grade})
    assert center.host("ops1").call("bad_crash_once").is_error is not retried


def test_a_hung_process_times_out_and_is_replaced(center, monkeypatch):
    monkeypatch.setattr("mcpcenter.upstream.connections.connection.PING_SECONDS", 0.2)
    center.add("bad", command=MISBEHAVING_SERVER, timeout=1)
    host = center.host("dev")
    assert "did not answer within 1 s" in get_text(host.call("bad_freeze"))
    assert wait_for_event("call.finished")["outcome"] == "timeout"
    wait_until(lambda: center.service._pools._current["bad"].size == 0)
    assert host.text("bad_echo", text="x") == "x"


def test_calls_to_one_process_run_side_by_side(center, tmp_path):
    center.add("bad", command=MISBEHAVING_SERVER, sandbox=False)
    host = center.host("dev")
    waiting = host.start("bad_wait_for", path=str(tmp_path / "go"))
    wait_for_event("call.started")
    host.text("bad_write", path=str(tmp_path / "go"))
    assert not waiting.result().is_error


def test_noise_and_floods_break_nothing(center, settings):
    settings.WAIT_SECONDS = 120  # A flood that got a ticket would look finished.
    center.add("bad", command=[*MISBEHAVING_SERVER, "--noisy", "--fragile"])
    host = center.host("dev")
    assert host.text("bad_print_noise") == "null"
    floods = [center.host("dev").start(tool, seconds=120) for tool in ("bad_flood_noise", "bad_flood_logs")]
    wait_until(lambda: len(list_events("call.started")) == 3)
    assert [host.text(tool, text="x") for tool in ("shop_echo", "bad_echo") * 10] == ["x"] * 20
    assert not any(flood.done() for flood in floods)
    for flood in floods:
        flood.cancel()


def test_an_unreadable_answer_is_an_error_and_not_a_hang(center):
    center.add("bad", command=MISBEHAVING_SERVER)
    with pytest.raises(MCPError, match="not valid MCP"):
        center.host("dev").call("bad_half_an_emoji")


def test_200_callers_on_a_hanging_server_leave_the_others_and_the_console_served(center, shop, stack, settings):
    settings.WAIT_SECONDS = 120
    hanging = Shop()
    center.add("hanging", url=stack.enter_context(AsgiServer(hanging.http_app)).url + "/mcp")
    body, headers = build_stateless_request("tools/call", {"name": "hanging_get_when_open"})
    clients = [center.http(center.token("dev")) for _ in range(4)]
    with ThreadPoolExecutor(200) as threads:
        waiting = [threads.submit(http.post, "/mcp", json=body, headers=headers) for http in clients * 50]
        try:
            wait_until(lambda: len(hanging.calls) == 200, timeout=60)
            assert center.host("dev").text("shop_echo", text="x") == "x"
            assert center.api("admin").get("/servers/").status_code == 200
            assert not any(call.done() for call in waiting)
        finally:
            hanging.gate_is_open = True


def test_a_server_takes_only_so_many_calls_at_once_and_a_caller_only_its_share(center, shop, monkeypatch):
    monkeypatch.setattr("mcpcenter.calls.pipeline.concurrency_limits.MAX_CALLS_PER_CALLER", 2)
    monkeypatch.setattr("mcpcenter.calls.pipeline.concurrency_limits.MAX_QUEUE_SECONDS", 0.2)
    center.apply(shop.policy(concurrency=3))
    greedy = center.host("dev")
    other = center.host("ops1")
    running = [greedy.start("shop_get_when_open") for _ in range(2)]
    wait_until(lambda: len(shop.calls) == 2)
    assert get_refusal(greedy.call("shop_echo", text="x")) == "caller_busy"
    running.append(other.start("shop_get_when_open"))
    wait_until(lambda: len(shop.calls) == 3)
    assert get_refusal(other.call("shop_echo", text="x")) == "server_busy"
    shop.gate_is_open = True
    assert not any(call.result().is_error for call in running)
    assert greedy.text("shop_echo", text="x") == "x"
