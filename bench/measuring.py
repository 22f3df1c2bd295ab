"""This module takes single measurements: a run of the load driver, medians over rounds, and the time of a function."""

import sys
import time
from argparse import Namespace
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from statistics import median

import uvloop

from bench import driver
from bench.driver import Json

Row = list[str | float]


def run_load(*arguments: str) -> Json:
    """Run the load driver with these command-line arguments, and return its report. Exit if any call failed."""
    report = uvloop.run(driver.measure(driver.parse_options(list(arguments))))
    print(arguments[0], report, file=sys.stderr)
    if report["errors"]:
        raise SystemExit(f"{arguments[0]} gave a wrong answer: {report['first_error']}")
    return report


def measure_in_turns(
    options: Namespace,
    targets: list[list[str]],
    workload: list[str],
    metric: str,
    around_last: Callable[[], AbstractContextManager[None]] = nullcontext,
) -> list[float]:
    """Load each target in turn for several rounds, and return each one's median of `metric`.

    The last target is loaded inside `around_last`.
    """

    def measure_target(index: int) -> float:
        with around_last() if index == len(targets) - 1 else nullcontext():
            return float(run_load(*targets[index], *workload, "--seconds", options.seconds)[metric])

    rounds = [list(map(measure_target, range(len(targets)))) for _ in range(options.rounds)]
    return [median(values) for values in zip(*rounds, strict=True)]


def measure_median_ms(function: Callable[[], object], repeats: int) -> float:
    """Return the function's median time in milliseconds, to three significant digits."""
    times_ms = []
    for _ in range(repeats):
        started = time.perf_counter()
        function()
        times_ms.append((time.perf_counter() - started) * 1000)
    return float(f"{median(times_ms):.3g}")
