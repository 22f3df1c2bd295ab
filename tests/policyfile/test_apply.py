"""Applying a policy file makes the center match it, or changes nothing and says why."""

import codecs

import pytest

from audit.models import Event
from mcpcenter.models import Grant, Membership, Role, Server, Tool, User
from mcpcenter.policyfile.apply import apply
from mcpcenter.policyfile.diff import format_changes
from mcpcenter.policyfile.export import export_policy
from mcpcenter.policyfile.yaml_nodes import PolicyError, parse_policy
from mcpcenter.queries.auth.actor import COMMAND_ACTOR
from tests.support.center import apply_file, apply_policy

pytestmark = pytest.mark.usefixtures("database")
POLICY = """\
# 我们的策略
users:
  admin: {admin: true}
  007: {name: 张三}
  no:
servers:
  orders: &orders
    url: http://127.0.0.1:1/mcp
    owner: 007
    tools: {get_*: low, refund: high}
  copy: {<<: *orders, transport: sse, title: 副本}
  piped: {command: run "a b" -x, env: {PORT: 8080, DEBUG: false}}
roles:
  运维:
    members: [007, no]
    grants:
      - {server: "*", up_to: low}
      - {server: orders, tools: [refund], approvals: 0}
    approves: [orders, {server: copy, tools: [refund]}]
"""


def test_applying_twice_and_applying_the_export_change_nothing():
    assert "+ grant 运维: orders refund" in format_changes(apply_policy(POLICY).changes)
    piped = Server.objects.get(slug="piped")
    assert (piped.command, piped.env) == (["run", "a b", "-x"], {"PORT": "8080", "DEBUG": "false"})
    assert Server.objects.get(slug="copy").owner.name == "张三"
    assert apply_policy(POLICY).changes == []
    assert apply_policy(export_policy(), prune=True).changes == []


@pytest.mark.parametrize(
    "saved",
    [codecs.BOM_UTF8 + POLICY.replace("\n", "\r\n").encode(), POLICY.encode("utf-16"), f"---\n{POLICY}\n\n".encode()],
    ids=["notepad", "powershell", "document"],
)
def test_a_file_as_people_save_it_gives_the_same_result(saved):
    apply(parse_policy(saved), by=COMMAND_ACTOR)
    assert Role.objects.get().name == "运维"
    assert apply_policy(POLICY).changes == []


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "{server: orders, tools: [refund], a",
            "{server: order, tools: [refund], a",
            'line 18: .*Did you mean "orders"',
        ),
        ("up_to: low", "upto: low", 'line 17: .*no key "upto".*Did you mean "up_to"'),
        ("refund: high", "refund: hihg", 'line 10: .*Did you mean "high"'),
        ("roles:", "role:", 'line 13: .*Did you mean "roles"'),
        ("[007, no]", "[007, nobody]", 'line 15: .*"nobody" does not exist'),
        ("  no:\n", "  no:\n  admin: {}\n", "line 6: .*already stands on line 3"),
        ('"*"', "*", "line 17: .*in quotes"),
        ("    owner", "\towner", "line 9: .*Indent with spaces"),
        ("http://127.0.0.1:1/mcp", "ftp://x", "line 8: .*http:// or https://"),
        ("{admin: true}", "{admin: sure}", "line 3: .*true or false"),
        ("approvals: 0", "approvals: -1", "line 18: .*greater than or equal to 0"),
        ("tools: [refund], approvals: 0", "up_to: high, tools: []", "line 18: .*list is empty"),
        ('{server: "*", up_to: low}', "{up_to: low}", 'line 17: .*"server" is missing'),
        ("  piped:", "  center:", "line 12: .*kept for the center"),
    ],
)
def test_a_bad_file_changes_nothing_and_gets_its_line_cause_and_fix(old, new, message):
    with pytest.raises(PolicyError, match=message):
        apply_policy(POLICY.replace(old, new))
    assert not User.objects.exists() and not Event.objects.exists()


@pytest.mark.parametrize(
    ("content", "cause"),
    [(POLICY.encode("gbk"), "UTF-8"), (b"[" * 9000, "deeply"), (b"#" * 2**25, "limit")],
    ids=range(3),
)
def test_an_unreadable_file_is_refused(content, cause):
    with pytest.raises(PolicyError, match=cause):
        parse_policy(content)


def test_a_dry_run_shows_the_difference_and_keeps_nothing(tmp_path):
    assert "+ server orders\n" in apply_file(POLICY, tmp_path, "--dry-run")
    assert not Server.objects.exists() and not Event.objects.exists()


def test_prune_spares_what_is_not_the_files():
    apply_policy(POLICY)
    Membership.objects.filter(member__username="no").update(source="provider")
    Grant.objects.filter(approvals=0).update(expires_at="2999-01-01T00:00Z")
    rest = {"users": {"admin": {"admin": True}, "no": {}}, "servers": {"orders": {"url": "http://127.0.0.1:1/mcp"}}}
    apply_policy(rest | {"roles": {"运维": {}}}, prune=True)
    assert [User.objects.count(), Server.objects.count(), Membership.objects.count(), Grant.objects.count()] == [
        2,
        1,
        1,
        1,
    ]
    assert Tool.objects.get().grade == ""
    with pytest.raises(PolicyError, match="last administrator"):
        apply_policy({"users": {"no": {}}}, prune=True)


def test_no_file_reactivates_a_user_unasked():
    for given, active in (({"active": False}, False), ({}, False), ({"active": True}, True)):
        apply_policy({"users": {"left": given}})
        assert User.objects.get().is_active is active


def test_patterns_grade_only_at_the_first_discovery_and_never_below_the_suggestion(empty_center, shop):
    policy = shop.policy(tools={"*": "low", "refund": "medium"})
    empty_center.apply(policy)
    shop.tools["get_more"] = shop.tools["echo"] | {"name": "get_more"}
    empty_center.rediscover()
    empty_center.apply(policy)
    grades = dict(Tool.objects.values_list("name", "grade"))
    assert [grades[name] for name in ("echo", "refund", "drop_table", "get_more")] == ["low", "medium", "critical", ""]


def test_over_a_thousand_members_are_applied_and_exported(database):
    names = [f"user{number}" for number in range(1100)]
    apply_policy({"users": dict.fromkeys(names), "roles": {"all": {"members": names}}})
    assert apply_policy(export_policy()).changes == [] and Membership.objects.count() == 1100
