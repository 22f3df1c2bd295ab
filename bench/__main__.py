"""Measure the center, and print the tables of docs/performance.md."""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path

from bench import alarms, approvals, gateways, hanging, interfaces, log, policy, scale, side_by_side, soak
from bench.measuring import Row

PARTS: dict[str, Callable[[argparse.Namespace], Iterator[Row]]] = {
    "peers": side_by_side.rows,
    "scale": scale.rows,
    "interfaces": interfaces.rows,
    "hanging": hanging.rows,
    "policy": policy.rows,
    "alarms": alarms.rows,
    "log": log.rows,
    "approvals": approvals.rows,
    "soak": soak.rows,
}

parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
parser.add_argument("parts", nargs="*", default=list(PARTS), metavar="PART", help=f"any of: {', '.join(PARTS)}")
parser.add_argument("--peers", nargs="*", default=["fastmcp", "contextforge", "litellm", "hangar"])
parser.add_argument("--folder", type=Path, default=gateways.HERE.parent / ".tools" / "peers", help="for the peers")
parser.add_argument("--rounds", type=int, default=3)
parser.add_argument("--sizes", type=int, nargs="+", default=[1, 10], help="of the interfaces' site")
parser.add_argument("--members", type=int, default=5000, help="at full size")
parser.add_argument("--calls", type=int, default=1_000_000, help="recorded at full size")
parser.add_argument("--minutes", type=int, default=20, help="of the soak")
parser.add_argument("--seconds", default="5")
options = parser.parse_args()
for part in options.parts:
    rows = list(PARTS[part](options))
    rows.insert(1, ["---"] * len(rows[0]))
    for row in rows:
        print("|", " | ".join(f"{cell:,g}" if isinstance(cell, float) else str(cell) for cell in row), "|", flush=True)
    print()
