"""The center beside its peers, taking turns in one run."""

import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import mcp
import psutil

from bench import driver, gateways
from bench.gateways import Json
from bench.measuring import Row, load, turns

LOW = {"tools": dict.fromkeys(["*", "run_sql", "delete_item"], "low")}
WHOLE = {"max_result_chars": 1 << 20}  # The peers do not page.
MANY = ["--callers", "32"]
WORKS = {
    "32 callers, calls/s": (MANY, "per_s"),
    "1 caller, p50 ms": (["--callers", "1"], "p50_ms"),
    "256 KiB results, 8 callers, calls/s": (["--callers", "8", "--work", "blob", "--size", str(256 << 10)], "per_s"),
}
LISTING = {"Listing 500 tools, p50 ms": (["--work", "list", "--size", "500"], "p50_ms")}
IDLE_SECONDS = 8


def _first_call(target: list[str]) -> list[float]:
    """Seconds since its process began, with its tables and its server's registration; and then its idle memory."""
    load(*target, "--warm-up", "0", "--seconds", "0.001")
    pid = int(target[target.index("--pid") + 1])
    # The time of boot is known only to the second, so both ends count from it.
    seconds = time.clock_gettime(time.CLOCK_BOOTTIME) - (psutil.Process(pid).create_time() - psutil.boot_time())
    time.sleep(IDLE_SECONDS)
    return [round(seconds, 1), gateways.memory_kib(pid) >> 10]


def _compare(options: Namespace, server: Json, peers: list[str], works: Json, *, start: bool = False) -> Iterator[Row]:
    with ExitStack() as stack:
        targets, starts = [], []
        for name in [None, *peers]:
            if name is None:
                target = stack.enter_context(gateways.center({"up": server | LOW})).driver_arguments()
            else:
                target = stack.enter_context(
                    gateways.peer(name, options.folder, server.get("url") or server["command"][1])
                )
            targets.append(target)
            starts += [_first_call(target)] if start else []
        for title, (work, figure) in works.items():
            for era in driver.ERAS:
                figures = turns(options, targets, [*work, "--era", era], figure)
                yield [title, era, *figures, *[""] * (len(options.peers) - len(peers))]
        for title, *figures in (
            zip(("Start to first call, s", "Idle memory, MiB"), *starts, strict=True) if start else ()
        ):
            yield [title, "", *figures]


def rows(options: Namespace) -> Iterator[Row]:
    yield ["work", "era", "center", *options.peers]
    with gateways.upstream() as url:
        yield from _compare(options, {"url": url} | WHOLE, options.peers, WORKS, start=True)
        yield from _compare(options, {"url": f"{url}/500"}, options.peers, LISTING)
    packages, script = str(Path(mcp.__file__).parents[1]), str(gateways.HERE / "sdk_server.py")
    over_stdio = {"command": [sys.executable, script], "read_folders": [packages], "env": {"PYTHONPATH": packages}}
    yield from _compare(options, over_stdio, options.peers[:1], {"An SDK server over stdio, calls/s": (MANY, "per_s")})
    with gateways.upstream("sdk_server.py") as url:
        yield from _compare(
            options, {"url": url}, options.peers[:1], {"An SDK server by SSE, calls/s": (MANY, "per_s")}
        )
