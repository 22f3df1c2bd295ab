"""How soon a waiting caller has its result, and what many waiting callers cost the others."""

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

import aiohttp
import psutil

from bench import driver, gateways
from bench.gateways import Center, Json
from bench.measuring import Row, load

WAITING, WAIT_SECONDS = 1000, 20
POLICY = {
    "center": {"max_pending": 2 * WAITING},
    "roles": {
        "approvers": {"members": ["admin"], "approves": ["*"]},
        "askers": {"members": ["bench"], "grants": [{"server": "held", "up_to": "high"}]},
    },
}
META = {
    "io.modelcontextprotocol/protocolVersion": driver.STATELESS,
    "io.modelcontextprotocol/clientCapabilities": {},
}


def host_of(center: Center, token: str) -> aiohttp.ClientSession:
    headers = {"Authorization": f"Bearer {token}", "MCP-Protocol-Version": driver.STATELESS, "Mcp-Method": "tools/call"}
    return aiohttp.ClientSession(center.url, headers=headers, connector=aiohttp.TCPConnector(limit=0))


async def call(host: aiohttp.ClientSession, name: str, arguments: Json) -> Json:
    params = {"name": name, "arguments": arguments, "_meta": META}
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    async with host.post("/mcp", json=body, headers={"Mcp-Name": name, "Accept": "application/json"}) as reply:
        return dict((await reply.json())["result"])


async def _waking_ms(center: Center, other: Center) -> list[float]:
    api, taken = other.api(), []
    async with host_of(center, center.manage("token", "bench")) as host:
        for number in range(40):
            waiting = asyncio.create_task(call(host, "held_echo", {"text": f"wake {number}"}))
            await asyncio.sleep(0.3 + random.random() / 10)
            [request] = api.get("/approvals/?state=pending").json()["results"]
            began = time.perf_counter()
            api.post(f"/approvals/{request['id']}/approve/").raise_for_status()
            assert not (await waiting).get("isError")
            taken.append(round((time.perf_counter() - began) * 1000, 0))
    return taken


async def _keep_waiting(center: Center, done: Event) -> None:
    """Each caller comes back as soon as its wait ends, as a model does."""

    async def caller(number: int) -> None:
        await asyncio.sleep(number / WAITING * WAIT_SECONDS)
        answer = await call(host, "held_echo", {"text": str(number)})
        while not done.is_set():
            answer = await call(host, "center_continue", {"ticket": answer["_meta"]["mcpcenter/ticket"]})

    async with host_of(center, center.manage("token", "bench")) as host:
        await asyncio.gather(*map(caller, range(WAITING)))


def _database_connections(center: Center) -> int:
    process = psutil.Process(center.pid)
    ports = [each.raddr.port for each in process.net_connections() if each.raddr]
    database = urlsplit(os.environ.get("MCPCENTER_DATABASE_URL", ""))
    files = sum(file.path.endswith(".sqlite3-wal") for file in process.open_files())
    return ports.count(database.port or 5432) if database.hostname else files


def rows(options: Namespace) -> Iterator[Row]:
    with gateways.upstream() as url, ThreadPoolExecutor() as threads:
        servers = {slug: {"url": url, "tools": {"echo": grade}} for slug, grade in (("up", "low"), ("held", "high"))}
        with gateways.center(servers) as center:
            center.apply(POLICY)
            with gateways.serving(center.env) as other:
                waking = asyncio.run(_waking_ms(center, other))
            target, done = center.driver_arguments("/servers/up/mcp"), Event()

            def figures() -> list[float]:
                idle = psutil.Process(center.pid).cpu_percent(5)
                turns = [load(*target, "--callers", "32", "--seconds", options.seconds) for _ in range(options.rounds)]
                return [median(turn["per_s"] for turn in turns), _database_connections(center), idle]

            before = figures()
            waiting = threads.submit(asyncio.run, _keep_waiting(center, done))
            time.sleep(WAIT_SECONDS + 2)
            beside = figures()
            done.set()
            waiting.result()
            after = figures()
    yield ["", "before", f"beside {WAITING:,} waiting callers", "after"]
    yield ["32 other callers, calls/s", before[0], beside[0], after[0]]
    yield ["database connections", before[1], beside[1], after[1]]
    yield ["% of a core, with no other calls", before[2], beside[2], after[2]]
    yield [
        "ms from an approval in another process to the result: median, worst",
        f"{median(waking):g}, {max(waking):g}",
        "",
        "",
    ]
