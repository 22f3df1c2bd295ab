"""What rules cost a decision, and how long what-if takes over many recorded calls."""

import time
from argparse import Namespace
from collections.abc import Iterator
from math import inf

from bench import gateways
from bench.measuring import Row, load, median_ms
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


def _decision_ms() -> float:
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
    began = time.perf_counter()
    verdicts = {decide(snapshot, DecisionRequest(Caller(1), tool, arguments), Facts(0)).verdict for arguments in calls}
    assert verdicts == {Verdict.ALLOW}
    return round((time.perf_counter() - began) / len(calls) * 1000, 3)


def rows(options: Namespace) -> Iterator[Row]:
    yield ["work", "ms"]
    yield ["a decision with five rules, each time on other values", _decision_ms()]
    with gateways.upstream() as url, gateways.center({"up": {"url": url, "tools": {"*": "low"}}}) as center:
        target, api = center.driver_arguments(), center.api()
        while gateways.executed(url).get("echo", 0) < CALLS:
            load(*target, "--callers", "32", "--seconds", "2")
        rule = {"server": "up", "tools": ["echo"], "argument": "text", "kind": "in", "settings": {"values": ["a"]}}
        replayed = api.post("/rules/?dry_run=true", json=rule).json()["different"]
        took = median_ms(lambda: api.post("/rules/?dry_run=true", json=rule).raise_for_status(), options.rounds)
        yield [f"what-if through the API, over {replayed:,} calls", took]
