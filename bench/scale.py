"""Whether a large center, one whose policy keeps changing, or one with many idle hosts is as fast as an empty one."""

import asyncio
import resource
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import cycle
from threading import Event, Thread

import aiohttp

from bench import company, driver, gateways, interfaces
from bench.gateways import Center
from bench.measuring import Row, turns

IDLE_HOSTS = 2000
MANY = ["--callers", "32"]


@contextmanager
def _beside(work: Callable[[Event], None]) -> Iterator[None]:
    (thread := Thread(target=work, args=[done := Event()])).start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def _keep_changing(center: Center, done: Event) -> None:
    api = center.api()
    [grant], [tool] = (api.get(f"/{table}/?limit=1").json()["results"] for table in ("grants", "tools"))
    changes = [
        *((f"/grants/{grant['id']}/", {"up_to": grade}) for grade in ("high", "critical")),
        *((f"/tools/{tool['id']}/", {"description": text}) for text in ("Echoes.", "")),
        *(("/users/user9/", {"stopped": stopped}) for stopped in (True, False)),
    ]
    for path, change in cycle(changes):
        api.patch(path, json=change).raise_for_status()
        if done.wait(1):
            return


async def _listen(center: Center, tokens: list[str], era: str, opened: Event, done: Event) -> None:
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), timeout=aiohttp.ClientTimeout()) as http:
        streams = [
            await (
                await driver.Caller(http, f"{center.url}/mcp", era, {"Authorization": f"Bearer {token}"}).open()
            ).listen()
            for token in tokens
        ]
        opened.set()
        await asyncio.to_thread(done.wait)
        if any(stream.content.at_eof() for stream in streams):
            raise SystemExit("An idle host was dropped.")


@contextmanager
def _idle_hosts(center: Center, tokens: list[str], era: str) -> Iterator[None]:
    opened = Event()
    with _beside(lambda done: asyncio.run(_listen(center, tokens, era, opened, done))):
        if not opened.wait(300):
            raise SystemExit("The idle hosts did not connect.")
        yield


def rows(options: Namespace) -> Iterator[Row]:
    resource.setrlimit(resource.RLIMIT_NOFILE, (4 * IDLE_HOSTS, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    with ExitStack() as stack:
        url = stack.enter_context(gateways.upstream())
        empty, full = (stack.enter_context(gateways.center({"up": {"url": url, "tools": {"*": "low"}}})) for _ in "ab")
        full.apply(company.policy(10, url, options.members))
        tokens = company.give_tokens(full)
        full.manage("shell", "-c", f"from bench.seeding import seed; seed(0, {options.calls})")
        full.manage("run_checks")
        targets = [center.driver_arguments() for center in (empty, full)]
        yield ["32 callers", "era", "usual", "then"]
        pages = [f"/{page}" for page in interfaces.PAGES + interfaces.ADMINS_PAGES]
        yield ["The slowest page at full size, ms", "", "", interfaces.slowest(full.console(), pages)]
        for number, era in enumerate(driver.ERAS):
            work = [*MANY, "--era", era]
            yield ["Empty, then at full size, calls/s", era, *turns(options, targets, work, "per_s")]
            changing = partial(_beside, partial(_keep_changing, full))
            yield [
                "A policy change every second, p99 ms",
                era,
                *turns(options, targets[1:] * 2, work, "p99_ms", changing),
            ]
            [usual], before = turns(options, targets[1:], work, "per_s"), gateways.memory_kib(full.pid, alone=True)
            with _idle_hosts(full, tokens[number * IDLE_HOSTS :][:IDLE_HOSTS], era):
                each = (gateways.memory_kib(full.pid, alone=True) - before) // IDLE_HOSTS
                yield ["Beside 2,000 idle hosts, calls/s", era, usual, *turns(options, targets[1:], work, "per_s")]
            if number == 0:  # Later ones reuse the memory.
                yield ["Memory for each idle host, KiB", era, "", each]
        yield [
            "Memory of `serve` and its worker, MiB",
            "",
            *(gateways.memory_kib(each.pid) >> 10 for each in (empty, full)),
        ]
