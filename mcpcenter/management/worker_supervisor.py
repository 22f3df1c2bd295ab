"""This module runs the background worker in a child process, and replaces it when it exits or hangs.

`manage.py worker` is a supervisor. `serve` forks one, so that all three processes share the memory of their code.
"""

import gc
import logging
import multiprocessing
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from socket import socket
from threading import Thread
from typing import Any, cast

from django.db import connection

from mcpcenter.cli import main

HEARTBEAT_SECONDS = 1
# Heartbeats are counted rather than timed, so that a pause of the whole machine does not look like a hang.
MAX_MISSED_HEARTBEATS = 30
RESTART_DELAY_SECONDS = 5
logger = logging.getLogger(__name__)
# Forking is not safe with the system libraries of macOS.
Process = multiprocessing.get_context("fork").Process if sys.platform == "linux" else multiprocessing.Process


@contextmanager
def run_background_worker(listener: socket) -> Iterator[None]:
    """Keep a supervised worker running during the block. Enter it while this process has no other thread.

    The supervisor is a process of its own, because `serve` can no longer fork safely once it has threads.
    """
    prepare_to_fork()
    supervisor = Process(target=_supervise_for_serve, args=[listener])
    supervisor.start()
    assert supervisor.pid
    try:
        yield
    finally:
        supervisor.kill()
        with suppress(ProcessLookupError, PermissionError):  # The group is empty, or on macOS holds only a zombie.
            os.killpg(supervisor.pid, signal.SIGKILL)  # A worker that hangs would not notice that it is alone.
        supervisor.join()


def prepare_to_fork() -> None:
    """Close this process's database connections, and keep its memory shared with its future children."""
    connection.close()  # Two processes would talk over one socket.
    if connection.vendor == "postgresql":
        cast(Any, connection).close_pool()
    gc.freeze()  # A collection would write to every shared page.


def supervise(stop_fd: int, grace_seconds: float) -> None:
    """Keep a worker running until `stop_fd` becomes readable. Then give it `grace_seconds` to finish its tasks."""
    role = "first"
    while True:
        heartbeats, heartbeat_sender = multiprocessing.Pipe(duplex=False)
        with heartbeats, heartbeat_sender:
            worker = Process(target=_run_worker, args=[heartbeat_sender, role])
            worker.start()
            try:
                problem = _watch(worker, heartbeats, stop_fd)
                if problem is None:
                    worker.terminate()
                    worker.join(grace_seconds)
                    return
            finally:
                worker.kill()  # Every job finds its work in the database, so the next worker simply does it again.
                worker.join()
        logger.error("The background worker %s (exit status %s), and is started again.", problem, worker.exitcode)
        if wait([stop_fd], RESTART_DELAY_SECONDS):
            return
        role = "replacement"


def _watch(worker: BaseProcess, heartbeats: Connection, stop_fd: int) -> str | None:
    """Wait until the worker exits or hangs, and say which. Return None as soon as `stop_fd` is readable."""
    missed = 0
    while missed < MAX_MISSED_HEARTBEATS:
        ready = wait([stop_fd, worker.sentinel, heartbeats], HEARTBEAT_SECONDS)
        if stop_fd in ready:
            return None
        if worker.sentinel in ready:
            return "ended"
        if ready:
            heartbeats.recv_bytes()
            missed = 0
        else:
            missed += 1
    return f"did not respond for {MAX_MISSED_HEARTBEATS * HEARTBEAT_SECONDS} s"


def _get_parent_sentinel() -> int:
    """Return a file descriptor that becomes readable however the parent process ends, `kill -9` included."""
    parent = multiprocessing.parent_process()
    assert parent
    return parent.sentinel


def _supervise_for_serve(listener: socket) -> None:
    os.setsid()  # Ctrl-C is for `serve`, which first lets its calls finish.
    listener.close()
    supervise(_get_parent_sentinel(), grace_seconds=0)


def _run_worker(heartbeat_sender: Connection, role: str) -> None:
    for stop_signal in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop_signal, signal.SIG_DFL)  # The supervisor's handlers were inherited.
    Thread(target=_send_heartbeats, args=[heartbeat_sender], name="heartbeat", daemon=True).start()
    main(["mcpcenter", "worker", "--supervised", role])


def _send_heartbeats(sender: Connection) -> None:
    """Tell the supervisor that this process is running, and end the process once the supervisor is gone."""
    os.set_blocking(sender.fileno(), False)  # A stopped supervisor reads nothing, and its end must still be noticed.
    while not wait([_get_parent_sentinel()], HEARTBEAT_SECONDS):
        with suppress(OSError):
            sender.send_bytes(b"")
    os._exit(0)
