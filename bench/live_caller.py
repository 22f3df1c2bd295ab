"""This module keeps one caller calling while something else is timed, to show whether that delays calls."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager
from math import inf
from threading import Event, Thread

from bench.host import call_tool, open_host
from bench.processes import Center

WARM_UP_CALLS = 5


@contextmanager
def run_live_caller(center: Center) -> Iterator[list[float]]:
    """Yield a list that collects each call's milliseconds during the block. A refused call counts as infinite."""
    latencies_ms: list[float] = []
    done = Event()

    async def keep_calling() -> None:
        async with open_host(center) as host:
            while not done.is_set():
                started = time.perf_counter()
                result = await call_tool(host, "up_echo", {"text": "live"})
                latencies_ms.append(inf if result.get("isError") else (time.perf_counter() - started) * 1000)
                await asyncio.sleep(0.02)

    thread = Thread(target=asyncio.run, args=[keep_calling()])
    thread.start()
    while len(latencies_ms) < WARM_UP_CALLS:
        time.sleep(0.1)
    latencies_ms.clear()
    try:
        yield latencies_ms
    finally:
        done.set()
        thread.join()
