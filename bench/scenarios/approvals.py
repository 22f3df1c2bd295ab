"""This measures how soon a caller who waits for approval has its result, and what many such callers cost others."""

import asyncio
import os
import random
import time
from argparse import Namespace
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from statistics import median
from threading import Event
from urllib.parse import urlsplit

import psutil

from bench import processes
from bench.host import call_tool, open_host
from bench.measuring import Row, run_load
from bench.processes import Center

WAITING_CALLERS = 1000
WAIT_SECONDS = 20
POLICY = {
    "center": {"max_pending": 2 * WAITING_CALLERS},
    "roles": {
        "approvers": {"members": ["admin"], "approves": ["*"]},
        "askers": {"members": ["bench"], "grants": [{"server": "held", "up_to": "high"}]},
    },
}


async def _measure_wake_ms(center: Center, other: Center) -> list[float]:
    """Return the times from an approval in the `other` process to the result in the caller's."""
    api = other.open_api()
    times_ms = []
    async with open_host(center) as host:
        for number in range(40):
            waiting = asyncio.create_task(call_tool(host, "held_echo", {"text": f"wake {number}"}))
            await asyncio.sleep(0.3 + random.random() / 10)
            [request] = api.get("/approvals/?state=pending").json()["results"]
            started = time.perf_counter()
            api.post(f"/approvals/{request['id']}/approve/").raise_for_status()
            assert not (await waiting).get("isError")
            times_ms.append(round((time.perf_counter() - started) * 1000, 0))
    return times_ms


async def _keep_waiting(center: Center, done: Event) -> None:
    """Keep many callers waiting for approval. Each comes back as soon as its wait ends, as a model does."""

    async def run_caller(number: int) -> None:
        await asyncio.sleep(number / WAITING_CALLERS * WAIT_SECONDS)
        result = await call_tool(host, "held_echo", {"text": str(number)})
        while not done.is_set():
            result = await call_tool(host, "center_continue", {"ticket": result["_meta"]["mcpcenter/ticket"]})

    async with open_host(center) as host:
        await asyncio.gather(*map(run_caller, range(WAITING_CALLERS)))


def _count_database_connections(center: Center) -> int:
    process = psutil.Process(center.pid)
    database = urlsplit(os.environ.get("MCPCENTER_DATABASE_URL", ""))
    if not database.hostname:
        return sum(file.path.endswith(".sqlite3-wal") for file in process.open_files())
    ports = [connection.raddr.port for connection in process.net_connections() if connection.raddr]
    return ports.count(database.port or 5432)


def _measure_other_callers(options: Namespace, center: Center, target: list[str]) -> list[float]:
    """Return the calls per second of other callers, the database connections, and the idle CPU percentage."""
    idle_cpu = psutil.Process(center.pid).cpu_percent(5)
    reports = [run_load(*target, "--callers", "32", "--seconds", options.seconds) for _ in range(options.rounds)]
    return [median(report["per_s"] for report in reports), _count_database_connections(center), idle_cpu]


def measure(options: Namespace) -> Iterator[Row]:
    with processes.run_upstream() as url, ThreadPoolExecutor() as threads:
        servers = {slug: {"url": url, "tools": {"echo": grade}} for slug, grade in (("up", "low"), ("held", "high"))}
        with processes.run_new_center(servers) as center:
            center.apply(POLICY)
            with processes.run_center(center.env) as other:
                wake_ms = asyncio.run(_measure_wake_ms(center, other))
            target = center.build_driver_arguments("/servers/up/mcp")
            done = Event()
            before = _measure_other_callers(options, center, target)
            waiting = threads.submit(asyncio.run, _keep_waiting(center, done))
            time.sleep(WAIT_SECONDS + 2)
            beside = _measure_other_callers(options, center, target)
            done.set()
            waiting.result()
            after = _measure_other_callers(options, center, target)
    yield ["", "before", f"beside {WAITING_CALLERS:,} waiting callers", "after"]
    yield ["32 other callers, calls/s", before[0], beside[0], after[0]]
    yield ["database connections", before[1], beside[1], after[1]]
    yield ["% of a core, with no other calls", before[2], beside[2], after[2]]
    wake_summary = f"{median(wake_ms):g}, {max(wake_ms):g}"
    yield ["ms from an approval in another process to the result: median, worst", wake_summary, "", ""]
