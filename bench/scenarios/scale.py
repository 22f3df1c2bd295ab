"""This measures whether size, constant policy changes or many idle hosts make a center slower than an empty one."""

import asyncio
import resource
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import cycle
from threading import Event, Thread

import aiohttp

from bench import company, driver, processes
from bench.measuring import Row, measure_in_turns
from bench.processes import Center
from bench.scenarios import interfaces

IDLE_HOSTS = 2000
MANY_CALLERS = ["--callers", "32"]


@contextmanager
def _run_in_background(work: Callable[[Event], None]) -> Iterator[None]:
    """Run `work` in a thread during the block. It is given an event that tells it when to stop."""
    done = Event()
    thread = Thread(target=work, args=[done])
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def _keep_changing(center: Center, done: Event) -> None:
    """Change the policy once a second until told to stop."""
    api = center.open_api()
    [grant] = api.get("/grants/?limit=1").json()["results"]
    [tool] = api.get("/tools/?limit=1").json()["results"]
    changes = [
        *((f"/grants/{grant['id']}/", {"up_to": grade}) for grade in ("high", "critical")),
        *((f"/tools/{tool['id']}/", {"description": text}) for text in ("Echoes.", "")),
        *(("/users/user9/", {"stopped": stopped}) for stopped in (True, False)),
    ]
    for path, change in cycle(changes):
        api.patch(path, json=change).raise_for_status()
        if done.wait(1):
            return


async def _listen(center: Center, tokens: list[str], version: str, opened: Event, done: Event) -> None:
    """Keep a stream of notifications open for each token until told to stop."""
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), timeout=aiohttp.ClientTimeout()) as http:
        streams = []
        for token in tokens:
            caller = driver.Caller(http, f"{center.url}/mcp", version, {"Authorization": f"Bearer {token}"})
            await caller.open()
            streams.append(await caller.listen())
        opened.set()
        await asyncio.to_thread(done.wait)
        if any(stream.content.at_eof() for stream in streams):
            raise SystemExit("An idle host was dropped.")


@contextmanager
def _connect_idle_hosts(center: Center, tokens: list[str], version: str) -> Iterator[None]:
    opened = Event()
    with _run_in_background(lambda done: asyncio.run(_listen(center, tokens, version, opened, done))):
        if not opened.wait(300):
            raise SystemExit("The idle hosts did not connect.")
        yield


def measure(options: Namespace) -> Iterator[Row]:
    resource.setrlimit(resource.RLIMIT_NOFILE, (4 * IDLE_HOSTS, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    with ExitStack() as stack:
        url = stack.enter_context(processes.run_upstream())
        servers = {"up": {"url": url, "tools": {"*": "low"}}}
        empty = stack.enter_context(processes.run_new_center(servers))
        full = stack.enter_context(processes.run_new_center(servers))
        full.apply(company.build_policy(10, url, options.members))
        tokens = company.issue_tokens(full)
        full.manage("shell", "-c", f"from bench.seeding import record_calls; record_calls(0, {options.calls})")
        full.manage("run_checks")
        targets = [center.build_driver_arguments() for center in (empty, full)]
        yield ["32 callers", "era", "usual", "then"]
        pages = [f"/{page}" for page in interfaces.PAGES + interfaces.ADMIN_PAGES]
        yield ["The slowest page at full size, ms", "", "", interfaces.measure_slowest_ms(full.open_console(), pages)]
        for number, version in enumerate(driver.PROTOCOL_VERSIONS):
            work = [*MANY_CALLERS, "--era", version]
            yield ["Empty, then at full size, calls/s", version, *measure_in_turns(options, targets, work, "per_s")]
            changing = partial(_run_in_background, partial(_keep_changing, full))
            yield [
                "A policy change every second, p99 ms",
                version,
                *measure_in_turns(options, targets[1:] * 2, work, "p99_ms", changing),
            ]
            [usual] = measure_in_turns(options, targets[1:], work, "per_s")
            before = processes.measure_memory_kib(full.pid, without_children=True)
            with _connect_idle_hosts(full, tokens[number * IDLE_HOSTS :][:IDLE_HOSTS], version):
                kib_per_host = (processes.measure_memory_kib(full.pid, without_children=True) - before) // IDLE_HOSTS
                yield [
                    "Beside 2,000 idle hosts, calls/s",
                    version,
                    usual,
                    *measure_in_turns(options, targets[1:], work, "per_s"),
                ]
            if number == 0:  # Later ones reuse the memory.
                yield ["Memory for each idle host, KiB", version, "", kib_per_host]
        yield [
            "Memory of `serve` and its worker, MiB",
            "",
            *(processes.measure_memory_kib(center.pid) >> 10 for center in (empty, full)),
        ]
