"""One caller who goes on while something else is timed."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager
from math import inf
from threading import Event, Thread

from bench import approvals
from bench.gateways import Center


@contextmanager
def live_caller(center: Center) -> Iterator[list[float]]:
    """Each call's milliseconds. A refusal ends the measurement."""
    taken, done = list[float](), Event()

    async def call_on() -> None:
        async with approvals.host_of(center, center.manage("token", "bench")) as host:
            while not done.is_set():
                began = time.perf_counter()
                is_refused = (await approvals.call(host, "up_echo", {"text": "live"})).get("isError")
                taken.append(inf if is_refused else (time.perf_counter() - began) * 1000)
                await asyncio.sleep(0.02)

    (caller := Thread(target=asyncio.run, args=[call_on()])).start()
    while len(taken) < 5:
        time.sleep(0.1)
    taken.clear()
    try:
        yield taken
    finally:
        done.set()
        caller.join()
