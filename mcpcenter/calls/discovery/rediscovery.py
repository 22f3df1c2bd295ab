"""This module discovers a server again when it announces that its lists have changed."""

import asyncio
import logging
from concurrent.futures import ThreadPoolExecutor

from django.db import connection

from mcpcenter.calls.discovery.discover import discover_servers
from mcpcenter.models import Server
from mcpcenter.queries.auth.actor import CENTER_ACTOR

PAUSE_SECONDS = 5  # Some servers announce a change to every new session, and some without end.
logger = logging.getLogger(__name__)


class RediscoveryQueue:
    """The queue runs one discovery at a time for each server, and merges the requests that arrive meanwhile."""

    def __init__(self) -> None:
        self._requested: set[str] = set()
        self._running: dict[str, asyncio.Task[None]] = {}
        self._threads = ThreadPoolExecutor(4, "discovery")

    def request(self, slug: str) -> None:
        """Have a server discovered soon, without waiting for it."""
        self._requested.add(slug)
        if slug not in self._running:
            self._running[slug] = asyncio.create_task(self._run(slug))

    async def _run(self, slug: str) -> None:
        while slug in self._requested:
            self._requested.discard(slug)
            await asyncio.get_running_loop().run_in_executor(self._threads, _discover, slug)
            await asyncio.sleep(PAUSE_SECONDS)
        del self._running[slug]

    async def close(self) -> None:
        for task in self._running.values():
            task.cancel()
        await asyncio.to_thread(self._threads.shutdown, cancel_futures=True)


def _discover(slug: str) -> None:
    try:
        discover_servers(Server.objects.filter(slug=slug), by=CENTER_ACTOR)
    except Exception:
        logger.exception("The discovery of %s failed", slug)
    finally:
        connection.close()
