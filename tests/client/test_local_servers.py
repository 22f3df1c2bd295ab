"""Checks that the center decides and records the calls to servers that run on members' machines."""

import pytest

from mcpcenter.actions.credentials.secrets import store_secret
from mcpcenter.client import local_server_proxy, slow_calls
from mcpcenter.client.http_client import HttpClient, build_bearer_header
from mcpcenter.client.local_servers import start_server
from mcpcenter.models import Tool
from mcpcenter.queries.auth.actor import COMMAND_ACTOR
from tests.servers import shop as shop_server
from tests.support.center import make_browser, wait_for_event
from tests.support.hosts import get_refusal, get_text, get_ticket
from tests.support.programs import require_node_program, require_program
from tests.support.waiting import wait_until

GRADES = {"echo": "low", "get_env": "low", "get_when_open": "low", "refund": "high"}


def register_local_server(center, make_machine, **server):
    center.apply({"servers": {"mine": {"local": True, "owner": "owner", "tools": GRADES} | server}})
    result = make_machine("owner").run("discover", "mine")
    assert result.returncode == 0, result.stderr


def test_playwright_is_held_approved_run_and_recorded(center, make_machine, start_host, tmp_path):
    browser = ["--headless", "--isolated", "--no-sandbox", "--executable-path", require_program("chromium")]
    command = [require_node_program("playwright-mcp"), *browser, "--output-dir", str(tmp_path)]
    register_local_server(
        center, make_machine, command=command, tools={"browser_navigate": "high", "browser_snapshot": "low"}
    )
    host = start_host(make_machine("ops1"), "run", "mine")
    assert sorted(host.names()) == ["browser_navigate", "browser_snapshot", "center_continue"]
    ticket = get_ticket(host.call("browser_navigate", url="data:text/html,<h1>已批准</h1><meta charset=utf-8>"))
    center.approve(ticket, "ops2")
    assert get_refusal(center.host("ops1").resume(ticket)) == "server_local"
    assert not host.resume(ticket).is_error
    assert [wait_for_event("call.finished")[key] for key in ("tool", "outcome", "approvers")] == [
        "browser_navigate",
        "ok",
        ["ops2"],
    ]
    assert "已批准" in host.text("browser_snapshot")


def test_grants_rules_and_guards_hold_and_an_unreachable_center_refuses(center, shop, make_machine, start_host):
    rule = {"tool": "echo", "argument": "text", "not_matches": "bad"}
    register_local_server(center, make_machine, url=shop.url, rules=[rule], max_result_chars=1000)
    host = start_host(make_machine("dev"), "run", "mine")
    assert sorted(host.names()) == ["center_continue", "echo", "get_env", "get_when_open"]
    assert get_refusal(host.call("refund", order="a", amount=1)) == "not_granted"
    assert get_refusal(host.call("echo", text="bad")) == "rule_failed"
    assert "page 2 of" in get_text(host.resume(get_ticket(host.call("echo", text="字" * 2000))))
    assert "mine_echo" not in center.host("dev").names()
    center.stop()
    assert "did not run" in get_text(host.call("echo", text="a"))
    assert len(shop.calls) == 1


def test_only_the_members_own_credential_reaches_the_machine(center, make_machine, start_host):
    store_secret("key", "the-shared-value-1", by=COMMAND_ACTOR)
    register_local_server(center, make_machine, command=shop_server.COMMAND)
    script = 'test "$KEY" = my-own-value-22 && exec "$@"'
    server = {"command": ["sh", "-c", script, "sh", *shop_server.COMMAND], "env": {"KEY": "${secret:key}"}}
    center.apply({"servers": {"mine": {"local": True, "tools": GRADES} | server}})
    machine = make_machine("dev")
    assert "Store your own key" in machine.run("run", "mine").stderr
    make_browser("dev").post("/credentials/", {"credential": "key", "value": "my-own-value-22"})
    environment = start_host(machine, "run", "mine").text("get_env")
    assert '"KEY"' in environment and "-value-" not in environment
    assert "not granted to you" in make_machine("outsider").run("run", "mine").stderr


def test_a_machine_whose_version_differs_affects_only_itself(center, shop, make_machine, start_host):
    register_local_server(center, make_machine, url=shop.url)
    usual = start_host(make_machine("ops1"), "run", "mine")
    shop.tools["echo"] = shop_server.define_tool("echo", text="string", to="string")
    start_host(make_machine("admin"), "run", "mine")
    other = start_host(make_machine("dev"), "run", "mine")
    assert "echo" not in other.names()
    assert "differs" in get_text(other.call("echo", text="a"))
    assert usual.text("echo", text="a") == "a"


def test_what_a_members_machine_finds_waits_for_a_reviewer(center, shop, make_machine, start_host):
    policy = {"servers": {"mine": {"local": True, "url": shop.url, "tools": GRADES | {"*": "low"}}}}
    center.apply(policy)
    machine = make_machine("dev")
    host = start_host(machine, "run", "mine")
    center.apply(policy)
    assert host.names() == ["center_continue"]
    assert "owner or an administrator" in machine.run("discover", "mine").stderr
    echo = Tool.objects.get(server__slug="mine", name="echo")
    center.api("admin").patch(f"/tools/{echo.pk}/", json={"fingerprint": echo.seen_id}).raise_for_status()
    assert host.text("echo", text="a") == "a"


@pytest.fixture
def call_slowly(center, shop, make_machine, monkeypatch):
    """Yield functions that make and finish a call through a client that soon answers with a ticket."""
    register_local_server(center, make_machine, url=shop.url)
    monkeypatch.setattr(slow_calls, "WAIT_SECONDS", 0.3)
    with start_server({"transport": "http", "url": shop.url, "headers": {}, "timeout": 30}) as server:
        client = local_server_proxy.LocalServerProxy(
            HttpClient(f"{center.url}/local/mine/mcp", build_bearer_header(center.token("dev"))), server, []
        )

        def call(name, **arguments):
            return client.handle({"method": "tools/call", "params": {"name": name, "arguments": arguments}})["result"]

        def finish(ticket_answer):
            """Let the call end, and return its ticket."""
            shop.gate_is_open = True
            ticket = ticket_answer["_meta"]["mcpcenter/ticket"]
            wait_until(client._slow_calls.find_by_ticket(ticket).answer.done)
            monkeypatch.setattr(slow_calls, "WAIT_SECONDS", 30)
            return ticket

        yield call, finish


def test_a_slow_local_call_gets_a_ticket_runs_once_and_is_replayed_with_a_notice(call_slowly, shop):
    call, finish = call_slowly
    ticket_answer = call("get_when_open")
    assert call("get_when_open")["content"][1:] == ticket_answer["content"]
    finish(ticket_answer)
    again = call("get_when_open")
    assert "this is a replay" in again["content"][0]["text"] and "mcpcenter/replayed" in again["_meta"]
    assert again["content"][1]["text"] == "get_when_open done" and len(shop.calls) == 1


def test_a_finished_local_read_is_not_joined_after_another_call(call_slowly, shop):
    call, finish = call_slowly
    ticket = finish(call("get_when_open"))
    call("echo", text="a")
    assert call("get_when_open")["content"] == call("center_continue", ticket=ticket)["content"]
    assert len(shop.ran("get_when_open")) == 2


def test_a_local_call_that_ran_before_its_server_was_stopped_is_not_called_refused(center, shop, call_slowly):
    call, finish = call_slowly
    ticket_answer = call("get_when_open")
    wait_until(lambda: shop.calls)
    center.api("admin").patch("/servers/mine/", json={"enabled": False}).raise_for_status()
    withheld = call("center_continue", ticket=finish(ticket_answer))
    assert call("center_continue", ticket="local-of-another-process")["_meta"]["mcpcenter/outcome"] == "unknown"
    assert (withheld["_meta"]["mcpcenter/outcome"], withheld["isError"]) == ("ok", False)
    assert wait_for_event("call.finished")["outcome"] == "ok"
