"""This measures what a server that hangs under 200 callers costs another server and the console."""

import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from statistics import median

from bench import processes
from bench.measuring import Row, measure_median_ms, run_load


def measure(options: Namespace) -> Iterator[Row]:
    with processes.run_upstream() as url, processes.run_upstream() as hanging_url:
        servers = {
            slug: {"url": address, "tools": {"*": "low"}} for slug, address in (("up", url), ("hanging", hanging_url))
        }
        with processes.run_new_center(servers) as center:
            healthy = center.build_driver_arguments("/servers/up/mcp")
            fetch_page = center.open_console()

            def measure_latencies() -> list[float]:
                reports = [run_load(*healthy, "--callers", "8", "--seconds", "8") for _ in range(options.rounds)]
                return [
                    median(report["p95_ms"] for report in reports),
                    measure_median_ms(lambda: fetch_page("/mcpcenter/server/"), 100),
                ]

            usual = measure_latencies()
            hang = ["--callers", "200", "--work", "sleep", "--size", "280000", "--seconds", "200"]
            callers = [
                sys.executable,
                str(processes.BENCH_DIR / "driver.py"),
                *center.build_driver_arguments("/servers/hanging/mcp"),
            ]
            with processes.run_process([*callers, *hang]):
                while processes.fetch_execution_counts(hanging_url).get("sleep", 0) < 200:
                    time.sleep(0.1)
                beside = measure_latencies()
    yield ["", "usual", "beside the hanging server"]
    yield ["another server, 8 callers, p95 ms", usual[0], beside[0]]
    yield ["the console's list of servers, p50 ms", usual[1], beside[1]]
