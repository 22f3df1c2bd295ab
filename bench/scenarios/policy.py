"""This measures what rules cost a decision, and how long a dry run takes over many recorded calls."""

import time
from argparse import Namespace
from collections.abc import Iterator
from math import inf

from bench import processes
from bench.measuring import Row, measure_median_ms, run_load
from mcpcenter.policy.decide import decide
from mcpcenter.policy.decision import Caller, DecisionRequest, Facts
from mcpcenter.policy.rules.argument_paths import parse_argument_path
from mcpcenter.policy.rules.registry import build_check
from mcpcenter.policy.snapshot import Grant, Member, Rule, Server, Snapshot, Tool
from mcpcenter.policy.tools.definition import Definition
from mcpcenter.policy.types import Grade, ToolKind, ToolState, Verdict

CALLS = 100_000
RULES = {
    "path": ("path_within", {"folders": ["/srv/repo"]}),
    "url": ("url_hosts", {"hosts": ["*.example.com"]}),
    "branch": ("not_in", {"values": ["main", "release/*"]}),
    "order": ("matches", {"pattern": r"A\d+"}),
    "amount": ("range", {"max": 10**6}),
}


def _measure_decision_ms() -> float:
    """Return the mean time of a decision with five rules, each time on other values."""
    rules = tuple(
        Rule(
            id=n,
            role=None,
            argument=name,
            steps=parse_argument_path(name),
            check=build_check(*rule),
            if_present=False,
            approvals=None,
        )
        for n, (name, rule) in enumerate(RULES.items())
    )
    schema = Definition({"inputSchema": {"type": "object", "properties": {name: {} for name in RULES}}})
    tool = Tool(1, Server("up"), ToolKind.TOOL, "do", "up_do", Grade.LOW, ToolState.ACTIVE, schema, rules=rules)
    grants = {"role": [Grant(1, "role", "up", up_to=Grade.LOW)]}
    snapshot = Snapshot(1, {}, {1: Member(1, "me", roles={"role": inf})}, {}, grants, [])
    calls = [
        {"path": f"/srv/repo/src/{n}.py", "url": f"https://a.example.com/{n}", "branch": f"fix/{n}", "order": f"A{n}"}
        | {"amount": n}
        for n in range(20_000)
    ]
    started = time.perf_counter()
    verdicts = {decide(snapshot, DecisionRequest(Caller(1), tool, arguments), Facts(0)).verdict for arguments in calls}
    assert verdicts == {Verdict.ALLOW}
    return round((time.perf_counter() - started) / len(calls) * 1000, 3)


def measure(options: Namespace) -> Iterator[Row]:
    yield ["work", "ms"]
    yield ["a decision with five rules, each time on other values", _measure_decision_ms()]
    with (
        processes.run_upstream() as url,
        processes.run_new_center({"up": {"url": url, "tools": {"*": "low"}}}) as center,
    ):
        target = center.build_driver_arguments()
        api = center.open_api()
        while processes.fetch_execution_counts(url).get("echo", 0) < CALLS:
            run_load(*target, "--callers", "32", "--seconds", "2")
        rule = {"server": "up", "tools": ["echo"], "argument": "text", "kind": "in", "settings": {"values": ["a"]}}
        replayed = api.post("/rules/?dry_run=true", json=rule).json()["different"]
        dry_run_ms = measure_median_ms(
            lambda: api.post("/rules/?dry_run=true", json=rule).raise_for_status(), options.rounds
        )
        yield [f"what-if through the API, over {replayed:,} calls", dry_run_ms]
