"""This measures the center beside other gateways, which take turns in one run."""

import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import mcp
import psutil

from bench import driver, processes
from bench.driver import Json
from bench.measuring import Row, measure_in_turns, run_load

ALL_TOOLS_LOW = {"tools": dict.fromkeys(["*", "run_sql", "delete_item"], "low")}
NO_PAGING = {"max_result_chars": 1 << 20}  # The peers do not page.
MANY_CALLERS = ["--callers", "32"]
WORKLOADS = {
    "32 callers, calls/s": (MANY_CALLERS, "per_s"),
    "1 caller, p50 ms": (["--callers", "1"], "p50_ms"),
    "256 KiB results, 8 callers, calls/s": (["--callers", "8", "--work", "blob", "--size", str(256 << 10)], "per_s"),
}
LISTING = {"Listing 500 tools, p50 ms": (["--work", "list", "--size", "500"], "p50_ms")}
IDLE_SECONDS = 8


def _measure_startup(target: list[str]) -> list[float]:
    """Return the seconds from the process's start to its first call, with all its setup, and its idle memory in MiB."""
    run_load(*target, "--warm-up", "0", "--seconds", "0.001")
    pid = int(target[target.index("--pid") + 1])
    # The time of boot is known only to the second, so both ends count from it.
    seconds = time.clock_gettime(time.CLOCK_BOOTTIME) - (psutil.Process(pid).create_time() - psutil.boot_time())
    time.sleep(IDLE_SECONDS)
    return [round(seconds, 1), processes.measure_memory_kib(pid) >> 10]


def _compare(
    options: Namespace, server: Json, peers: list[str], workloads: Json, *, with_startup: bool = False
) -> Iterator[Row]:
    """Put the center and these peers in front of one server, and yield a row for each workload and protocol version."""
    with ExitStack() as stack:
        targets = []
        startups = []
        for peer in [None, *peers]:
            if peer is None:
                center = stack.enter_context(processes.run_new_center({"up": server | ALL_TOOLS_LOW}))
                target = center.build_driver_arguments()
            else:
                upstream = server.get("url") or server["command"][1]
                target = stack.enter_context(processes.run_peer(peer, options.folder, upstream))
            targets.append(target)
            if with_startup:
                startups.append(_measure_startup(target))
        empty_cells = [""] * (len(options.peers) - len(peers))
        for title, (workload, metric) in workloads.items():
            for version in driver.PROTOCOL_VERSIONS:
                values = measure_in_turns(options, targets, [*workload, "--era", version], metric)
                yield [title, version, *values, *empty_cells]
        if with_startup:
            yield ["Start to first call, s", "", *(seconds for seconds, _memory in startups)]
            yield ["Idle memory, MiB", "", *(memory for _seconds, memory in startups)]


def measure(options: Namespace) -> Iterator[Row]:
    yield ["work", "era", "center", *options.peers]
    with processes.run_upstream() as url:
        yield from _compare(options, {"url": url} | NO_PAGING, options.peers, WORKLOADS, with_startup=True)
        yield from _compare(options, {"url": f"{url}/500"}, options.peers, LISTING)
    packages = str(Path(mcp.__file__).parents[1])
    script = str(processes.BENCH_DIR / "sdk_server.py")
    over_stdio = {"command": [sys.executable, script], "read_folders": [packages], "env": {"PYTHONPATH": packages}}
    yield from _compare(
        options, over_stdio, options.peers[:1], {"An SDK server over stdio, calls/s": (MANY_CALLERS, "per_s")}
    )
    with processes.run_upstream("sdk_server.py") as url:
        yield from _compare(
            options, {"url": url}, options.peers[:1], {"An SDK server by SSE, calls/s": (MANY_CALLERS, "per_s")}
        )
