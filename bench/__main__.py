"""Measure the center, and print the tables of docs/performance.md."""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path

from bench.measuring import Row

from bench import gateways, hanging, side_by_side

PARTS: dict[str, Callable[[argparse.Namespace], Iterator[Row]]] = {"peers": side_by_side.rows, "hanging": hanging.rows}

parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
parser.add_argument("parts", nargs="*", default=list(PARTS), metavar="PART", help=f"any of: {', '.join(PARTS)}")
parser.add_argument("--peers", nargs="*", default=["fastmcp", "contextforge"])
parser.add_argument("--folder", type=Path, default=gateways.HERE.parent / ".tools" / "peers", help="for the peers")
parser.add_argument("--rounds", type=int, default=3)
parser.add_argument("--seconds", default="5")
options = parser.parse_args()
for part in options.parts:
    heading, *rows = PARTS[part](options)
    for row in (heading, ["---"] * len(heading), *rows):
        print("|", " | ".join(f"{cell:,g}" if isinstance(cell, float) else str(cell) for cell in row), "|", flush=True)
    print()
