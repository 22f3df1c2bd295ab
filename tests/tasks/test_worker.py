"""A real worker is replaced when it hangs, and is not held up by servers that hang."""

import signal
import socket
import subprocess
from functools import partial

import psutil
import pytest

from tests.support.processes import is_alive, wait_for_descendant
from tests.support.waiting import wait_until

ADMIN = {"users": {"admin": {"admin": True}}}


def has_metric(api, installed, line):
    return line in api.get(f"{installed.url}/metrics").text


def start_worker_command(installed):
    process = installed.resources.enter_context(subprocess.Popen([*installed.program, "worker"], env=installed.env))
    installed.resources.callback(process.terminate)
    return process


def find_worker(parent):
    """Wait for the one process below `parent` that has lowered its priority, and return it."""
    return wait_for_descendant(parent, lambda process: process.nice() > parent.nice())


@pytest.mark.long
@pytest.mark.parametrize("runs_apart", [False, True])
def test_a_stopped_worker_is_reported_and_replaced_and_none_is_left_behind(installed, runs_apart):
    installed.apply(ADMIN)
    serving = installed.serve(worker=not runs_apart)
    command = start_worker_command(installed) if runs_apart else serving.process
    parent = psutil.Process(command.pid)
    api = installed.api("admin")
    wait_until(lambda: has_metric(api, installed, "mcpcenter_worker_up 1"), timeout=60)

    stopped = find_worker(parent)
    stopped.suspend()
    wait_until(lambda: has_metric(api, installed, "mcpcenter_worker_up 0"), timeout=40)
    wait_until(lambda: has_metric(api, installed, "mcpcenter_worker_up 1"), timeout=90)
    assert not is_alive(stopped)
    assert has_metric(api, installed, "mcpcenter_worker_restarts_total 1")

    find_worker(parent).suspend()
    children = parent.children(recursive=True)
    command.send_signal(signal.SIGTERM)
    assert command.wait(20) == 0
    wait_until(lambda: not any(map(is_alive, children)))


@pytest.mark.long
def test_whichever_child_of_serve_is_killed_a_worker_comes_back(installed):
    installed.apply(ADMIN)
    parent = psutil.Process(installed.serve(worker=True).process.pid)
    api = installed.api("admin")
    wait_until(lambda: has_metric(api, installed, "mcpcenter_worker_up 1"), timeout=60)

    for restarts in (1, 2):
        for child in parent.children():
            child.kill()
        line = f"mcpcenter_worker_restarts_total {restarts}"
        wait_until(partial(has_metric, api, installed, line), timeout=60)


@pytest.mark.long
def test_forty_hanging_servers_do_not_delay_a_healthy_ones_check(installed, shop, stack):
    silent = stack.enter_context(socket.create_server(("127.0.0.1", 0), backlog=1024))  # It never accepts.
    servers = {f"hanging{number}": {"url": f"http://127.0.0.1:{silent.getsockname()[1]}/mcp"} for number in range(40)}
    servers["well"] = {"url": shop.url}
    installed.apply(ADMIN | {"servers": {slug: server | {"enabled": False} for slug, server in servers.items()}})
    installed.output("shell", "-c", "from mcpcenter.models import Server; Server.objects.update(enabled=True)")
    installed.serve(worker=True)
    api = installed.api("admin")
    wait_until(lambda: api.get("/tools/").json()["results"], timeout=20)


@pytest.mark.long
def test_files_that_are_no_messages_do_not_end_the_worker(installed):
    installed.apply(ADMIN)
    broker = installed.data / "broker"
    (broker / "control").mkdir(parents=True)
    (broker / "control" / "celery.exchange").touch()
    (broker / "0_empty.celery.msg").touch()
    (broker / "0_garbled.celery.msg").write_bytes(b"\xff{")
    (broker / "0_folder.celery.msg").mkdir()
    installed.serve(worker=True)
    api = installed.api("admin")
    wait_until(lambda: has_metric(api, installed, "mcpcenter_worker_up 1"), timeout=60)
    assert has_metric(api, installed, "mcpcenter_worker_restarts_total 0")
