"""Taking one figure."""

import sys
import time
from argparse import Namespace
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from statistics import median

import uvloop

from bench import driver
from bench.gateways import Json

Row = list[str | float]


def load(*arguments: str) -> Json:
    report = uvloop.run(driver.measure(driver.parse(list(arguments))))
    print(arguments[0], report, file=sys.stderr)
    if report["errors"]:
        raise SystemExit(f"{arguments[0]} gave a wrong answer: {report['first_error']}")
    return report


def turns(
    options: Namespace,
    targets: list[list[str]],
    work: list[str],
    figure: str,
    around_last: Callable[[], AbstractContextManager[None]] = nullcontext,
) -> list[float]:
    """Each target's median over the rounds."""

    def once(number: int) -> float:
        with around_last() if number == len(targets) - 1 else nullcontext():
            return float(load(*targets[number], *work, "--seconds", options.seconds)[figure])

    rounds = [list(map(once, range(len(targets)))) for _ in range(options.rounds)]
    return [median(figures) for figures in zip(*rounds, strict=True)]


def median_ms(work: Callable[[], object], times: int) -> float:
    def once() -> float:
        start = time.perf_counter()
        work()
        return (time.perf_counter() - start) * 1000

    return float(f"{median(once() for _ in range(times)):.3g}")
