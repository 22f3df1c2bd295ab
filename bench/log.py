"""The log's pages, export and verification, with 100,000 and then 1,000,000 calls recorded, beside a live caller."""

import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from itertools import chain

import psutil

from bench import gateways
from bench.gateways import Center
from bench.live import live_caller
from bench.measuring import Row, median_ms

SIZES = (100_000, 1_000_000)
CALLS = "/mcpcenter/call/?"
PAGES = {
    "dashboard, ms": ["/", "/?days=30", "/?server=up&days=30"],
    "filtered page, ms": [
        CALLS + query
        for query in (
            *("", "member=user7", "token=9", "host=none", "server=s3&tool=tool5", "outcome=timeout", "grade=critical"),
            *("approver=user3", "session=s12", f"trace_id={777:032x}", "until=2020-01-01"),
            *("tool=s3_tool5,tool7", "tool=none", "before=1000"),
        )
    ],
    "text search, ms": [CALLS + "search=" + text for text in ("退款", "A-0000777", "no such text", "src/app")],
    "search of all events, ms": ["/audit/event/?q=no+such+text"],
    "changes and sessions, ms": ["/mcpcenter/change/", "/mcpcenter/session/"],
}


def _export(center: Center) -> tuple[int, int]:
    process, began, most, lines = psutil.Process(center.pid), time.perf_counter(), 0, 0
    with center.api().stream("GET", "/calls/export/csv/") as reply:
        for chunk in reply.iter_bytes(1 << 20):
            lines, most = lines + chunk.count(b"\n"), max(most, process.memory_info().rss)
    return round(lines / (time.perf_counter() - began)), most >> 20


def _verify(center: Center) -> tuple[int, int]:
    began, most = time.perf_counter(), 0
    with gateways.running([*gateways.MANAGE, "verify_audit"], center.env) as process:
        while process.poll() is None:
            most = max(most, psutil.Process(process.pid).memory_info().rss)
            time.sleep(0.05)
        events = int(gateways.first_line(process).split()[-2])
    return round(events / (time.perf_counter() - began)), most >> 20


def rows(options: Namespace) -> Iterator[Row]:
    columns, pages = [], []
    with gateways.upstream() as url, gateways.center({"up": {"url": url, "tools": {"*": "low"}}}) as center:
        console = center.console()
        for first, last in zip((0, *SIZES), SIZES, strict=False):
            center.manage("shell", "-c", f"from bench.seeding import seed; seed({first}, {last})")
            with live_caller(center) as taken:
                pages.append({path: median_ms(partial(console, path), 9) for path in chain(*PAGES.values())})
                print(pages[-1], file=sys.stderr, flush=True)
                slowest = [max(pages[-1][path] for path in paths) for paths in PAGES.values()]
                growth = round(max(pages[-1][path] / pages[0][path] for path in pages[0]), 1)
                columns.append([*slowest, growth, *_export(center), *_verify(center), round(max(taken), 1)])
    titles = [f"slowest {title}" for title in PAGES] + ["most that any page has slowed, times"]
    titles += ["CSV export, calls/s", "the center's memory meanwhile, MiB"]
    titles += ["verification, events/s", "its memory, MiB", "slowest live call meanwhile, ms"]
    yield ["", *(f"{size:,} calls" for size in SIZES)]
    yield from map(list, zip(titles, *columns, strict=True))
