"""Checks that each token has its own session or process, and when that is closed."""

import psutil
import pytest

from mcpcenter.actions.people import tokens
from mcpcenter.models import Server, Token
from mcpcenter.queries.auth.actor import COMMAND_ACTOR
from tests.servers.misbehaving import MISBEHAVING_SERVER
from tests.servers.shop import Shop
from tests.support.asgi_server import AsgiServer
from tests.support.center import make_browser
from tests.support.hosts import get_text
from tests.support.processes import is_alive, wait_for_descendant
from tests.support.waiting import wait_until


def test_each_token_has_its_own_process_which_it_keeps_between_calls(center):
    center.add("notes", command=MISBEHAVING_SERVER)
    token = center.token("dev")
    center.host(token=token).text("notes_remember", text="mine")
    assert center.host(token=token).text("notes_recall") == '["mine"]'
    other = center.host("dev")
    assert other.text("notes_recall") == "[]"


@pytest.mark.parametrize(("shared", "sessions"), [(False, 2), (True, 1)])
def test_each_token_has_its_own_http_session_unless_they_are_shared(center, stack, shared, sessions):
    server = Shop(sessions_only=True)
    center.add("old", url=stack.enter_context(AsgiServer(server.http_app)).url + "/mcp", shared=shared)
    seen = set()
    for host in [center.host("dev"), center.host("ops1")] * 2:
        host.text("old_echo", text="x")
        seen.add(server.headers[-1]["mcp-session-id"])
    assert len(seen) == sessions


def test_at_the_cap_the_longest_idle_closes_and_busy_ones_never_do(center, tmp_path):
    center.add("notes", command=MISBEHAVING_SERVER, max_sessions=2, sandbox=False)
    first, second, third = (center.host("dev") for _ in range(3))
    for host in (first, second, first):
        host.text("notes_remember", text="x")
    third.text("notes_recall")
    assert (first.text("notes_recall"), second.text("notes_recall")) == ('["x", "x"]', "[]")

    connections = list(center.service._pools._current["notes"]._by_owner.values())
    busy = [host.start("notes_wait_for", path=str(tmp_path / "go")) for host in (first, second)]
    wait_until(lambda: [connection.is_busy for connection in connections] == [True, True])
    assert "All of its 2 sessions are busy" in get_text(third.call("notes_recall"))
    (tmp_path / "go").touch()
    assert not any(call.result().is_error for call in busy)


def test_the_page_offers_sharing_near_the_cap(center):
    center.add("notes", command=MISBEHAVING_SERVER, max_sessions=2)
    page = f"/mcpcenter/server/{Server.objects.get(slug='notes').pk}"
    browser = make_browser("admin")
    assert "Share one session" not in browser.get(f"{page}/change/").text
    first = center.host("dev")
    second = center.host("dev")
    for host in (first, second):
        host.text("notes_recall")
    wait_until(lambda: "Share one session" in browser.get(f"{page}/change/").text)
    browser.post(f"{page}/share/")
    first.text("notes_remember", text="ours")
    assert second.text("notes_recall") == '["ours"]'


@pytest.mark.parametrize("reason", ["idle", "revoked"])
def test_a_closed_process_takes_its_whole_group_along(center, monkeypatch, reason):
    center.add("notes", command=MISBEHAVING_SERVER, sandbox=False)
    before = set(psutil.Process().children(recursive=True))
    center.host("dev").text("notes_leave_a_child")
    left_child = wait_for_descendant(
        psutil.Process(), lambda process: process not in before and process.name() == "sleep"
    )
    started = {left_child, *psutil.Process().children(recursive=True)} - before
    if reason == "idle":
        monkeypatch.setattr("mcpcenter.upstream.connections.pool.IDLE_SECONDS", 0)
    else:
        tokens.revoke_token(Token.objects.get(), by=COMMAND_ACTOR)
    wait_until(lambda: not any(map(is_alive, started)))


def test_what_a_process_printed_is_on_its_page_with_secrets_masked(center):
    center.add("notes", command=MISBEHAVING_SERVER, env={"TOKEN": "Very-secret-1"}, owner="owner")
    center.host("dev").text("notes_print_error")
    page = f"/mcpcenter/server/{Server.objects.get(slug='notes').pk}/change/"
    wait_until(lambda: "token is [masked by MCP Center]" in make_browser("owner").get(page).text)
    assert "token is" not in make_browser("dev").get(page).text
