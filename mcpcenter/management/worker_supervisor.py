"""The worker that `serve` keeps beside itself. It is forked, so the two share the memory of their code."""

import gc
import logging
import multiprocessing
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.connection import wait
from socket import socket
from threading import Thread
from typing import Any, cast

from django.db import connection

from mcpcenter.cli import main

PAUSE_SECONDS = 5
logger = logging.getLogger(__name__)
# Forking is not safe with the system libraries of macOS.
Process = multiprocessing.get_context("fork").Process if sys.platform == "linux" else multiprocessing.Process


@contextmanager
def run_background_worker(listener: socket) -> Iterator[None]:
    """To be entered with no other thread."""
    connection.close()  # Two processes would talk over one socket.
    if connection.vendor == "postgresql":
        cast(Any, connection).close_pool()
    gc.freeze()  # A collection would write to every shared page.
    keeper = Process(target=_keep, args=[listener])
    keeper.start()
    try:
        yield
    finally:
        keeper.kill()
        keeper.join()


def _parents_end() -> int:
    """It becomes readable however the parent ends, `kill -9` included."""
    parent = multiprocessing.parent_process()
    assert parent
    return parent.sentinel


def _keep(listener: socket) -> None:
    """A process of its own, since `serve` can no longer fork safely once it has threads."""
    os.setsid()  # Ctrl-C is for `serve`, which first lets its calls finish.
    listener.close()
    while True:
        (worker := Process(target=_work)).start()
        if _parents_end() in wait([_parents_end(), worker.sentinel]):
            os._exit(0)
        worker.join()
        logger.error("The background worker ended with status %s, and is started again.", worker.exitcode)
        if wait([_parents_end()], PAUSE_SECONDS):
            return


def _work() -> None:
    def end_with_parent() -> None:
        wait([_parents_end()])
        os._exit(0)  # Every task is a sweep, which the next worker simply makes again.

    Thread(target=end_with_parent, daemon=True).start()
    main(["mcpcenter", "worker"])
