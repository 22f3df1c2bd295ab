"""Measure the center beside its peers, taking turns in one run, and print the table."""

import argparse
import sys
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import uvloop

from bench import driver, gateways

WORKS = {
    "32 callers, calls/s": (["--callers", "32"], "per_s"),
    "1 caller, p50 ms": (["--callers", "1"], "p50_ms"),
}


def measure(targets: dict[str, list[str]], work: list[str], figure: str, rounds: int) -> dict[str, float]:
    figures = defaultdict(list)
    for _ in range(rounds):
        for name, arguments in targets.items():
            report = uvloop.run(driver.measure(driver.parse([*arguments, *work])))
            print(name, report, file=sys.stderr)
            if report["errors"]:
                raise SystemExit(f"{name} gave a wrong answer: {report['first_error']}")
            figures[name].append(report[figure])
    return {name: median(values) for name, values in figures.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", nargs="*", default=["fastmcp", "contextforge"])
    parser.add_argument("--folder", type=Path, default=gateways.HERE.parent / ".tools" / "peers")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", default="5")
    options = parser.parse_args()
    with ExitStack() as stack:
        url = stack.enter_context(gateways.upstream())
        center = stack.enter_context(gateways.center({"up": {"url": url, "tools": {"*": "low"}}}))
        targets = {"center": center.driver_arguments()}
        targets |= {name: stack.enter_context(gateways.peer(name, options.folder, url)) for name in options.peers}
        rows = [["work", "era", *targets], ["---"] * 2 + ["--:"] * len(targets)]
        for title, (work, figure) in WORKS.items():
            for era in (driver.SESSIONS, driver.STATELESS):
                figures = measure(targets, [*work, "--era", era, "--seconds", options.seconds], figure, options.rounds)
                rows.append([title, era, *(f"{value:,g}" for value in figures.values())])
    print("\n".join(f"| {' | '.join(row)} |" for row in rows))


main()
