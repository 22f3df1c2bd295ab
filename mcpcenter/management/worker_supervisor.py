"""This module runs the background worker in a child process, and replaces it when it exits or hangs."""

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
from typing import Any, NamedTuple, cast

from django.db import connection

from mcpcenter.cli import main

HEARTBEAT_SECONDS = 1
# Heartbeats are counted rather than timed, so that a pause of the whole machine does not look like a hang.
MAX_MISSED_HEARTBEATS = 30
RESTART_DELAY_SECONDS = 5
logger = logging.getLogger(__name__)
# Forking shares the memory of the code, but is not safe with the system libraries of macOS.
FIRST_START_METHOD = "fork" if sys.platform == "linux" else "spawn"


class Worker(NamedTuple):
    """This holds a worker's process, and the pipe on which its heartbeats arrive."""

    process: BaseProcess
    heartbeats: Connection


@contextmanager
def run_background_worker(listener: socket) -> Iterator[None]:
    """Keep a worker running during the block, watched by a thread. Enter it while this process has no other thread."""
    worker = start_first_worker(listener)
    stop_reader, stop_writer = multiprocessing.Pipe(duplex=False)
    supervisor = Thread(target=supervise, args=[worker, stop_reader.fileno(), 0], name="supervisor")
    supervisor.start()
    with stop_reader, stop_writer:
        try:
            yield
        finally:
            stop_writer.send_bytes(b"")
            supervisor.join()


def start_first_worker(listener: socket | None = None) -> Worker:
    """Start a worker that shares this process's memory, but neither its database connections nor its `listener`."""
    connection.close()  # Two processes would talk over one socket.
    if connection.vendor == "postgresql":
        cast(Any, connection).close_pool()
    gc.freeze()  # A collection would write to every shared page.
    return _start_worker(FIRST_START_METHOD, "first", listener)


def supervise(worker: Worker, stop_fd: int, grace_seconds: float) -> None:
    """Keep a worker running until `stop_fd` becomes readable. Then give it `grace_seconds` to finish its tasks."""
    while True:
        process = worker.process
        try:
            problem = _watch(process, worker.heartbeats, stop_fd)
            if problem is None:
                process.terminate()
                process.join(grace_seconds)
                return
        finally:
            process.kill()  # Every job finds its work in the database, so the next worker simply does it again.
            process.join()
            worker.heartbeats.close()
        logger.error("The background worker %s (exit status %s), and is started again.", problem, process.exitcode)
        if wait([stop_fd], RESTART_DELAY_SECONDS):
            return
        worker = _start_worker("spawn", "replacement")  # `serve` has threads by now, and so cannot fork safely.


def _start_worker(start_method: str, role: str, listener: socket | None = None) -> Worker:
    heartbeats, heartbeat_sender = multiprocessing.Pipe(duplex=False)
    context: Any = multiprocessing.get_context(start_method)
    process = context.Process(target=_run_worker, args=[heartbeat_sender, role, listener])
    with heartbeat_sender:
        process.start()
    return Worker(process, heartbeats)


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
            try:
                heartbeats.recv_bytes()
            except EOFError:  # The pipe may close a moment before the process is seen to have ended.
                return "ended"
            missed = 0
        else:
            missed += 1
    return f"did not respond for {MAX_MISSED_HEARTBEATS * HEARTBEAT_SECONDS} s"


def _get_parent_sentinel() -> int:
    """Return a file descriptor that becomes readable however the parent process ends, `kill -9` included."""
    parent = multiprocessing.parent_process()
    assert parent
    return parent.sentinel


def _run_worker(heartbeat_sender: Connection, role: str, listener: socket | None) -> None:
    os.setsid()  # Ctrl-C is for the parent, which first lets its calls finish.
    if listener:
        listener.close()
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
