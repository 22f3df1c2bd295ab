"""Leaving out what already matches changes nothing but the time for which calls wait."""

import json

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from hypothesis import given, settings
from hypothesis import strategies as st

from mcpcenter.actions.dry_run import run_and_roll_back
from mcpcenter.models import Membership, User
from mcpcenter.policyfile.apply import apply
from mcpcenter.policyfile.diff import format_changes
from mcpcenter.policyfile.export import export_policy
from mcpcenter.policyfile.settled import find_settled
from mcpcenter.policyfile.yaml_nodes import PolicyError, parse_policy
from mcpcenter.queries.auth.actor import COMMAND_ACTOR
from tests.support.center import apply_policy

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


def file_of(changes):
    policy = {}
    for (section, name), forms in ENTRIES.items():
        if (entry := forms[changes.get((section, name), 0) % len(forms)]) is not None:
            policy.setdefault(section, {})[name] = entry
    return parse_policy(json.dumps(policy).encode())


def outcome(root, **options):
    try:
        return run_and_roll_back(
            lambda: ([*format_changes(apply(root, by=COMMAND_ACTOR, **options).changes)], export_policy())
        )
    except PolicyError as error:
        return str(error)


def test_the_result_is_that_of_matching_everything():
    apply(file_of({}), by=COMMAND_ACTOR)

    @settings(max_examples=60, derandomize=True, deadline=None, database=None)
    @given(st.dictionaries(st.sampled_from(list(ENTRIES)), st.integers(1, 4), max_size=4), st.booleans())
    def check(changes, prune):
        root = file_of(changes)
        with CaptureQueriesContext(connection) as queries:
            settled = find_settled(root, by=COMMAND_ACTOR, prune=prune)
        assert all(query["sql"].startswith("SELECT") and "FOR UPDATE" not in query["sql"] for query in queries)
        assert outcome(root, prune=prune, settled=settled) == outcome(root, prune=prune)

    check()


def test_calls_wait_no_longer_for_a_larger_file():
    def queries_under_the_lock(size):
        names = [f"n{number}" for number in range(size)]
        policy = {"users": dict.fromkeys(names), "roles": {name: {"members": [name]} for name in names}}
        apply_policy(policy)
        policy["roles"]["n0"]["members"].append("n1")
        root = parse_policy(json.dumps(policy).encode())
        settled = find_settled(root, by=COMMAND_ACTOR, prune=False)
        with CaptureQueriesContext(connection) as queries:
            assert len(apply(root, by=COMMAND_ACTOR, settled=settled).changes) == 1
        return len(queries)

    assert queries_under_the_lock(3) == queries_under_the_lock(20)


def test_a_change_that_comes_between_comparing_and_writing_is_matched_too():
    root = file_of({})
    apply(root, by=COMMAND_ACTOR)
    settled = find_settled(root, by=COMMAND_ACTOR, prune=False)
    apply_policy({"roles": {"ops": {}}})
    apply(root, by=COMMAND_ACTOR, settled=settled)
    assert Membership.objects.count() == 2


def test_new_users_whose_names_differ_only_in_case_are_refused_at_their_line():
    with pytest.raises(PolicyError, match=r"line 4: users\.Ann: A user of that name exists"):
        apply_policy("users:\n  ann:\n  bob:\n  Ann:\n")
    assert not User.objects.exists()
