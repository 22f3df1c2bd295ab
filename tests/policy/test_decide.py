"""These tests give `decide` small snapshots, and check what it answers."""

from dataclasses import replace
from math import inf

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcpcenter.policy.approvers import find_approver_ids
from mcpcenter.policy.decide import decide
from mcpcenter.policy.decision import Caller, DecisionRequest, Facts
from mcpcenter.policy.patterns import Patterns
from mcpcenter.policy.snapshot import Approver, Grant, Member, Server, Snapshot, Tool
from mcpcenter.policy.tools.definition import Definition
from mcpcenter.policy.types import Grade, ToolKind, ToolState

NOW = Facts(100)
SCHEMA = {"type": "object", "properties": {"path": {"type": "string", "description": "A file"}}, "required": ["path"]}
REFUND = Tool(
    1,
    Server("shop"),
    ToolKind.TOOL,
    "refund",
    "shop_refund",
    Grade.HIGH,
    ToolState.ACTIVE,
    Definition({"inputSchema": SCHEMA}),
)


def make_grant(server="shop", tools=None, **fields):
    return Grant(1, "role", server, names={"tools": Patterns(tools)} if tools else {}, **fields)


def decide_with(grants, tool=REFUND, arguments=None):
    snapshot = Snapshot(1, {}, {1: Member(1, "me", roles={"role": inf})}, {}, {"role": grants}, [])
    return decide(snapshot, DecisionRequest(Caller(1, is_local=False), tool, arguments), NOW)


@pytest.mark.parametrize(
    ("grants", "code", "approvals"),
    [
        ([], "not_granted", 0),
        ([make_grant(up_to=Grade.MEDIUM)], "not_granted", 0),
        ([make_grant(up_to=Grade.HIGH)], "needs_approval", 1),
        ([make_grant(None, up_to=Grade.CRITICAL)], "needs_approval", 1),
        ([make_grant("other", up_to=Grade.CRITICAL)], "not_granted", 0),
        ([make_grant(tools=["ref*"])], "needs_approval", 1),
        ([make_grant(tools=["ref?nd", "Refund", "[r]*"])], "not_granted", 0),
        ([make_grant(tools=["refund"], up_to=Grade.LOW)], "not_granted", 0),
        ([make_grant(tools=["refund"], expires=100)], "not_granted", 0),
        ([make_grant(up_to=Grade.HIGH, approvals=3)], "needs_approval", 3),
        ([make_grant(up_to=Grade.HIGH), make_grant(tools=["refund"], approvals=0)], "granted", 0),
        ([make_grant(up_to=Grade.HIGH, approvals=0), make_grant(tools=["*"], deny=True)], "denied", 0),
        ([make_grant(None, deny=True), make_grant(tools=["refund"])], "denied", 0),
    ],
)
def test_a_call_is_decided_by_the_grants_that_cover_its_tool(grants, code, approvals):
    decision = decide_with(grants)
    assert (decision.reason.code, decision.approvals) == (code, approvals)


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"grade": None}, "unreviewed"),
        ({"state": ToolState.EXPECTED}, "unreviewed"),
        ({"state": ToolState.SUSPENDED}, "suspended"),
        ({"state": ToolState.GONE}, "gone"),
        ({"state": ToolState.REWORDED}, "needs_approval"),
        ({"server": Server("shop", enabled=False)}, "server_stopped"),
        ({"server": Server("shop", local=True)}, "server_local"),
        ({"definition": Definition({"inputSchema": {"$ref": "file:///nowhere.json"}})}, "bad_schema"),
    ],
)
def test_a_granted_tool_is_still_decided_by_its_own_state(change, code):
    assert decide_with([make_grant(tools=["*"])], replace(REFUND, **change)).reason.code == code


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ({}, '"path" is missing: {"type":"string","description":"A file"}'),
        ({"path": 5}, '"path": the value is not of type "string"'),
        ({"path": "a", "PATH": "b"}, '"PATH" must be spelled "path"'),
    ],
)
def test_bad_arguments_are_explained(arguments, problem):
    assert decide_with([make_grant(tools=["*"])], arguments=arguments).reason.details == {"problems": problem}


ALLOWS = st.builds(
    make_grant,
    server=st.sampled_from(["shop", "other", None]),
    tools=st.sampled_from([None, ["refund"], ["*"], ["x"]]),
    up_to=st.sampled_from(list(Grade)),
    approvals=st.none() | st.integers(0, 3),
)


@given(st.lists(ALLOWS, max_size=6), st.randoms())
def test_the_order_of_grants_never_matters_and_a_deny_always_wins(grants, random):
    before = decide_with(grants)
    random.shuffle(grants)
    assert (decide_with(grants).verdict, decide_with(grants).approvals) == (before.verdict, before.approvals)
    grants.insert(random.randint(0, len(grants)), make_grant(tools=["refund"], deny=True))
    assert decide_with(grants).verdict == "deny"


def test_approvers_who_name_a_tool_replace_those_of_its_server():
    members = {
        1: Member(1, "ops", roles={"ops": inf}),
        2: Member(2, "fin", roles={"finance": inf}),
        3: Member(3, "left", active=False, roles={"finance": inf}),
        4: Member(4, "bot", is_person=False, roles={"finance": inf}),
        5: Member(5, "lapsed", roles={"finance": 50}),
    }
    approvers = [Approver("ops", "shop", Patterns()), Approver("finance", "shop", Patterns(["refund*"]))]
    snapshot = Snapshot(1, {}, members, {}, {}, approvers)
    assert find_approver_ids(snapshot, REFUND, 1, NOW) == {2}
    assert find_approver_ids(snapshot, REFUND, 2, NOW) == set()
    assert find_approver_ids(snapshot, replace(REFUND, name="ship"), 2, NOW) == {1}
