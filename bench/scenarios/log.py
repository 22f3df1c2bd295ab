"""This measures the log's pages, export and verification, with 100,000 and 1,000,000 calls, beside a live caller."""

import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from itertools import chain

import psutil

from bench import processes
from bench.live_caller import run_live_caller
from bench.measuring import Row, measure_median_ms
from bench.processes import Center

SIZES = (100_000, 1_000_000)
CALLS_PAGE = "/mcpcenter/call/?"
PAGES = {
    "dashboard, ms": ["/", "/?days=30", "/?server=up&days=30"],
    "filtered page, ms": [
        CALLS_PAGE + query
        for query in (
            *("", "member=user7", "token=9", "host=none", "server=s3&tool=tool5", "outcome=timeout", "grade=critical"),
            *("approver=user3", "session=s12", f"trace_id={777:032x}", "until=2020-01-01"),
            *("tool=s3_tool5,tool7", "tool=none", "before=1000"),
        )
    ],
    "text search, ms": [CALLS_PAGE + "search=" + text for text in ("退款", "A-0000777", "no such text", "src/app")],
    "search of all events, ms": ["/audit/event/?q=no+such+text"],
    "changes and sessions, ms": ["/mcpcenter/change/", "/mcpcenter/session/"],
}


def _measure_export(center: Center) -> tuple[int, int]:
    """Return the calls exported per second, and the center's peak memory meanwhile in MiB."""
    process = psutil.Process(center.pid)
    started = time.perf_counter()
    peak_bytes = 0
    lines = 0
    with center.open_api().stream("GET", "/calls/export/csv/") as reply:
        for chunk in reply.iter_bytes(1 << 20):
            lines += chunk.count(b"\n")
            peak_bytes = max(peak_bytes, process.memory_info().rss)
    return round(lines / (time.perf_counter() - started)), peak_bytes >> 20


def _measure_verification(center: Center) -> tuple[int, int]:
    """Return the events verified per second, and the command's peak memory in MiB."""
    started = time.perf_counter()
    peak_bytes = 0
    with processes.run_process([*processes.MANAGE, "verify_audit"], center.env) as process:
        while process.poll() is None:
            peak_bytes = max(peak_bytes, psutil.Process(process.pid).memory_info().rss)
            time.sleep(0.05)
        events = int(processes.read_line(process).split()[-2])
    return round(events / (time.perf_counter() - started)), peak_bytes >> 20


def measure(options: Namespace) -> Iterator[Row]:
    columns = []
    pages = []  # For each size, the time of each page.
    with (
        processes.run_upstream() as url,
        processes.run_new_center({"up": {"url": url, "tools": {"*": "low"}}}) as center,
    ):
        fetch_page = center.open_console()
        for first, last in zip((0, *SIZES), SIZES, strict=False):
            center.manage("shell", "-c", f"from bench.seeding import record_calls; record_calls({first}, {last})")
            with run_live_caller(center) as latencies_ms:
                pages.append({path: measure_median_ms(partial(fetch_page, path), 9) for path in chain(*PAGES.values())})
                print(pages[-1], file=sys.stderr, flush=True)
                slowest = [max(pages[-1][path] for path in paths) for paths in PAGES.values()]
                growth = round(max(pages[-1][path] / pages[0][path] for path in pages[0]), 1)
                columns.append(
                    [
                        *slowest,
                        growth,
                        *_measure_export(center),
                        *_measure_verification(center),
                        round(max(latencies_ms), 1),
                    ]
                )
    titles = [f"slowest {title}" for title in PAGES] + ["most that any page has slowed, times"]
    titles += ["CSV export, calls/s", "the center's memory meanwhile, MiB"]
    titles += ["verification, events/s", "its memory, MiB", "slowest live call meanwhile, ms"]
    yield ["", *(f"{size:,} calls" for size in SIZES)]
    yield from map(list, zip(titles, *columns, strict=True))
