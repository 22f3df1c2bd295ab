"""What a server that hangs under 200 callers costs another server and the console."""

import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from statistics import median

from bench import gateways
from bench.measuring import Row, load, median_ms


def rows(options: Namespace) -> Iterator[Row]:
    with gateways.upstream() as url, gateways.upstream() as other:
        servers = {slug: {"url": at, "tools": {"*": "low"}} for slug, at in (("up", url), ("hanging", other))}
        with gateways.center(servers) as center:
            healthy, console = center.driver_arguments("/servers/up/mcp"), center.console()

            def figures() -> list[float]:
                turns = [load(*healthy, "--callers", "8", "--seconds", "8")["p95_ms"] for _ in range(options.rounds)]
                return [median(turns), median_ms(lambda: console("/mcpcenter/server/"), 100)]

            usual = figures()
            hang = ["--callers", "200", "--work", "sleep", "--size", "280000", "--seconds", "200"]
            callers = [
                sys.executable,
                str(gateways.HERE / "driver.py"),
                *center.driver_arguments("/servers/hanging/mcp"),
            ]
            with gateways.running([*callers, *hang]):
                while gateways.executed(other).get("sleep", 0) < 200:
                    time.sleep(0.1)
                beside = figures()
    yield ["", "usual", "beside the hanging server"]
    yield ["another server, 8 callers, p95 ms", usual[0], beside[0]]
    yield ["the console's list of servers, p50 ms", usual[1], beside[1]]
