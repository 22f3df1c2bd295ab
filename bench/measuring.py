"""Taking one figure."""

import sys
import time
from collections.abc import Callable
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


def median_ms(work: Callable[[], object], times: int) -> float:
    def once() -> float:
        start = time.perf_counter()
        work()
        return (time.perf_counter() - start) * 1000

    return float(f"{median(once() for _ in range(times)):.3g}")
