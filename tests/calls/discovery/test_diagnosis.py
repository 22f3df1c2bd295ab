"""`doctor` and the scheduled checks name a server's first failure."""

import re
from datetime import timedelta
from io import StringIO

import pytest
from django.core.management import CommandError, call_command
from django.db.models import F

from mcpcenter.calls.discovery.discover import discover_servers
from mcpcenter.models import Health, Server
from mcpcenter.queries.auth.actor import CENTER_ACTOR
from mcpcenter.queries.servers.check_schedule import find_servers_due_for_check
from tests.servers.misbehaving import MISBEHAVING_SERVER
from tests.servers.overridden import serve_with_overrides
from tests.servers.shop import Shop
from tests.support.asgi_server import AsgiServer
from tests.support.center import make_browser


def configure_old_node(tmp_path, stack):
    (tmp_path / "node").write_text('#!/bin/sh\n[ "$1" = --version ] && echo v12.22.0 || exit 1\n')
    (tmp_path / "server").write_text("#!/usr/bin/env node\n")
    for name in ("node", "server"):
        (tmp_path / name).chmod(0o755)
    return {"command": ["server"], "env": {"PATH": str(tmp_path)}, "sandbox": False}


def served_by(make_server, **settings):
    """Return a function that starts a server and returns the settings that connect to it."""
    return lambda tmp_path, stack: {"url": stack.enter_context(make_server()).url + "/mcp"} | settings


CASES = {
    "no command": (lambda *_: {"command": ["no-such-program"]}, "secrets stored", "command found: .*Install it"),
    "old node": (configure_old_node, "command found", "runtime version: Node 12 is too old"),
    "closed port": (
        lambda *_: {"url": "http://127.0.0.1:1/mcp"},
        "name lookup",
        "connection: .*Check that it is running",
    ),
    "expired": (
        served_by(lambda: serve_with_overrides(Shop(), lambda *_: (401, {}, b""))),
        "connection",
        "credentials: .*may have expired",
    ),
    "sse as http": (served_by(lambda: AsgiServer(Shop().sse_app)), "credentials", "transport: .*Set `transport: sse`"),
    "http as sse": (
        served_by(lambda: AsgiServer(Shop().http_app), transport="sse"),
        "credentials",
        "transport: .*`transport: http`",
    ),
    "stdout": (
        lambda *_: {"command": [*MISBEHAVING_SERVER, "--noisy"], "sandbox": False},
        "listing",
        'clean stdout: .*"Server started"',
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_doctor_names_the_first_failure_with_its_remedy(center, stack, tmp_path, case):
    connection, last_good, failure = CASES[case]
    center.apply({"servers": {"sick": connection(tmp_path, stack)}})
    with pytest.raises(CommandError, match=r"Not well: sick$"):
        call_command("doctor", stdout=(output := StringIO()))
    assert re.search(rf"ok      {last_good}\n  FAILED  {failure}.*\n$", output.getvalue())


def test_doctor_passes_a_healthy_server(center):
    call_command("doctor", "shop", stdout=(output := StringIO()))
    assert output.getvalue().endswith("ok      listing\n  ok      schemas\n")


def test_scheduled_checks_and_the_test_button_make_a_history(center, shop):
    discover_servers(find_servers_due_for_check(), by=CENTER_ACTOR)
    assert Health.objects.count() == 1
    shop.served.stop()
    Health.objects.update(at=F("at") - timedelta(minutes=2))
    discover_servers(find_servers_due_for_check(), by=CENTER_ACTOR)
    page = f"/mcpcenter/server/{Server.objects.get().pk}"
    browser = make_browser("owner")
    assert "✗ connection" in browser.get(f"{page}/change/").text
    shop.served.start()
    shown = browser.post(f"{page}/discover/", follow=True).text
    assert re.findall(r'<i class="(\w+)"', shown) == ["good", "bad", "good"] and "✓ schemas" in shown
