"""Planning a file before the log is locked changes nothing but the time for which calls wait."""

import json
from dataclasses import replace

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from hypothesis import given, settings
from hypothesis import strategies as st

from mcpcenter.actions.credentials.secrets import store_secret
from mcpcenter.actions.dry_run import run_and_roll_back
from mcpcenter.models import User
from mcpcenter.policyfile.apply import apply, apply_plan
from mcpcenter.policyfile.diff import format_changes
from mcpcenter.policyfile.export import export_policy
from mcpcenter.policyfile.plan import make_plan
from mcpcenter.policyfile.yaml_nodes import PolicyError, parse_policy
from mcpcenter.queries.auth.actor import COMMAND_ACTOR
from tests.support.center import apply_policy
from tests.support.log_lock import record_log_locks

pytestmark = pytest.mark.usefixtures("database")
URL = "http://127.0.0.1:1/mcp"
READS = [{"server": "a", "up_to": "low"}]
# The first of each is what the center has. None leaves the entry out.
ENTRIES = {
    ("users", "admin"): [{"admin": True}],
    ("users", "ann"): [{"grants": READS}, {}, {"name": "安"}, {"active": False}, None],
    ("users", "bot"): [{"kind": "service", "owner": "ann"}, {"kind": "service", "owner": "admin"}, None],
    ("users", "new"): [None, {}, {"grants": READS}],
    ("servers", "a"): [
        {"url": URL, "owner": "ann", "tools": {"get": "low"}, "limits": [{"calls": 1, "role": "ops"}]},
        {"url": URL, "owner": "ann", "tools": {"get": "high"}},
        {"url": URL + "2"},
        None,
    ],
    ("servers", "b"): [None, {"url": URL, "limits": [{"calls": 2, "role": "dev"}]}],
    ("roles", "ops"): [
        {"members": ["ann", "bot"], "grants": READS, "approves": ["a"]},
        {"members": ["new"], "grants": [{"server": "b", "up_to": "low"}]},
        {},
        None,
    ],
    ("roles", "dev"): [None, {"members": ["admin"]}],
}


def build_file(changes):
    policy = {}
    for (section, name), forms in ENTRIES.items():
        entry = forms[changes.get((section, name), 0) % len(forms)]
        if entry is not None:
            policy.setdefault(section, {})[name] = entry
    return parse_policy(json.dumps(policy).encode())


def preview(plan):
    """Return the plan's changes and the policy that they lead to, or its error, and keep nothing."""
    try:
        return run_and_roll_back(
            lambda: ([*format_changes(apply_plan(plan, by=COMMAND_ACTOR).changes)], export_policy())
        )
    except PolicyError as error:
        return str(error)


def test_a_plan_only_reads_and_has_the_result_of_running_every_step():
    apply(build_file({}), by=COMMAND_ACTOR)

    @settings(max_examples=60, derandomize=True, deadline=None, database=None)
    @given(st.dictionaries(st.sampled_from(list(ENTRIES)), st.integers(1, 4), max_size=4), st.booleans())
    def check(changes, prune):
        with record_log_locks() as locks, CaptureQueriesContext(connection) as queries:
            plan = make_plan(build_file(changes), prune=prune)
        assert not locks
        assert all(query["sql"].startswith("SELECT") for query in queries)
        assert preview(plan) == preview(replace(plan, version=["outdated"]))

    check()


def test_a_plan_can_be_applied_after_a_dry_run_of_it():
    apply(build_file({}), by=COMMAND_ACTOR)
    plan = make_plan(build_file({("users", "ann"): 2, ("users", "new"): 2, ("roles", "dev"): 1}), prune=True)
    changes, policy = preview(plan)
    assert "+ user new" in changes
    assert list(format_changes(apply_plan(plan, by=COMMAND_ACTOR).changes)) == changes
    assert export_policy() == policy


def test_calls_wait_no_longer_for_a_larger_file():
    def count_queries_under_the_lock(size):
        names = [f"n{number}" for number in range(size)]
        policy = {"users": dict.fromkeys(names), "roles": {name: {"members": [name]} for name in names}}
        apply_policy(policy)
        policy["roles"]["n0"]["members"].append("n1")
        plan = make_plan(parse_policy(json.dumps(policy).encode()))
        with CaptureQueriesContext(connection) as queries:
            assert len(apply_plan(plan, by=COMMAND_ACTOR).changes) == 1
        return len(queries)

    assert count_queries_under_the_lock(3) == count_queries_under_the_lock(20)


def test_a_file_without_a_difference_does_not_lock_the_log():
    policy = {"users": {"ann": {}}, "roles": {"ops": {"members": ["ann"]}}, "center": {"max_pending": 3}}
    apply_policy(policy)
    with record_log_locks() as locks:
        assert apply_policy(policy, prune=True).changes == []
    assert not locks


@pytest.mark.parametrize(
    "meanwhile",
    [
        {"roles": {"ops": {}}},
        # These do not decide calls, so they leave the policy's version as it is.
        {"users": {"ann": {"admin": True}}},
        {"roles": {"ops": {"members": ["ann"], "description": "Edited."}}},
        {"channels": {"added": {"kind": "webhook", "url": "${secret:hook}", "key": "${secret:hook}"}}},
    ],
    ids=["membership", "is_admin", "description", "new channel"],
)
def test_a_change_that_comes_between_planning_and_applying_does_not_survive(meanwhile):
    policy = {"users": {"admin": {"admin": True}, "ann": {}}, "roles": {"ops": {"members": ["ann"]}}}
    apply_policy(policy)
    store_secret("hook", URL, by=COMMAND_ACTOR)
    wanted = export_policy()
    plan = make_plan(parse_policy(json.dumps(policy).encode()), prune=True)
    assert apply_policy(meanwhile).changes
    apply_plan(plan, by=COMMAND_ACTOR)
    assert export_policy() == wanted


def test_new_users_whose_names_differ_only_in_case_are_refused_at_their_line():
    with pytest.raises(PolicyError, match=r"line 4: users\.Ann: A user of that name exists"):
        apply_policy("users:\n  ann:\n  bob:\n  Ann:\n")
    assert not User.objects.exists()
