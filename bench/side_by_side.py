"""The center beside its peers, taking turns in one run."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack
from statistics import median

from bench import driver, gateways
from bench.measuring import Row, load

WHOLE = {"max_result_chars": 1 << 20}  # The peers do not page.
WORKS = {
    "32 callers, calls/s": (["--callers", "32"], "per_s"),
    "1 caller, p50 ms": (["--callers", "1"], "p50_ms"),
    "256 KiB results, 8 callers, calls/s": (["--callers", "8", "--work", "blob", "--size", str(256 << 10)], "per_s"),
}


def rows(options: Namespace) -> Iterator[Row]:
    with ExitStack() as stack:
        url = stack.enter_context(gateways.upstream())
        center = stack.enter_context(gateways.center({"up": {"url": url, "tools": {"*": "low"}} | WHOLE}))
        targets = {"center": center.driver_arguments()}
        targets |= {name: stack.enter_context(gateways.peer(name, options.folder, url)) for name in options.peers}
        yield ["work", "era", *targets]
        for title, (work, figure) in WORKS.items():
            for era in (driver.SESSIONS, driver.STATELESS):
                turns = [
                    [
                        load(*target, *work, "--era", era, "--seconds", options.seconds)[figure]
                        for target in targets.values()
                    ]
                    for _ in range(options.rounds)
                ]
                yield [title, era, *map(median, zip(*turns, strict=True))]
