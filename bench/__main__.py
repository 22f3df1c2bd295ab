"""Measure the center, and print the tables of docs/performance.md."""

import argparse
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from bench.measuring import Row
from bench.processes import BENCH_DIR
from bench.scenarios import alarms, approvals, hanging, interfaces, log, peers, policy, scale, soak

SCENARIOS: dict[str, Callable[[argparse.Namespace], Iterator[Row]]] = {
    "peers": peers.measure,
    "scale": scale.measure,
    "interfaces": interfaces.measure,
    "hanging": hanging.measure,
    "policy": policy.measure,
    "alarms": alarms.measure,
    "log": log.measure,
    "approvals": approvals.measure,
    "soak": soak.measure,
}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    names = list(SCENARIOS)
    parser.add_argument("parts", nargs="*", default=names, metavar="PART", help=f"any of: {', '.join(names)}")
    parser.add_argument("--peers", nargs="*", default=["fastmcp", "contextforge", "litellm", "hangar"])
    parser.add_argument("--folder", type=Path, default=BENCH_DIR.parent / ".tools" / "peers", help="for the peers")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--sizes", type=int, nargs="+", default=[1, 10], help="of the interfaces' site")
    parser.add_argument("--members", type=int, default=5000, help="at full size")
    parser.add_argument("--calls", type=int, default=1_000_000, help="recorded at full size")
    parser.add_argument("--minutes", type=int, default=20, help="of the soak")
    parser.add_argument("--seconds", default="5")
    return parser.parse_args()


def print_table(rows: Iterable[Row]) -> None:
    """Print the rows as a Markdown table whose heading is the first row."""
    heading, *body = rows
    rule: Row = ["---"] * len(heading)
    for row in [heading, rule, *body]:
        cells = (f"{cell:,g}" if isinstance(cell, float) else str(cell) for cell in row)
        print("|", " | ".join(cells), "|", flush=True)
    print()


if __name__ == "__main__":
    options = parse_options()
    for name in options.parts:
        print_table(SCENARIOS[name](options))
