"""Rules on arguments, through the gateway."""

import pytest

from mcpcenter.models import Rule
from mcpcenter.policyfile.export import export_policy
from mcpcenter.policyfile.yaml_nodes import PolicyError
from tests.servers.shop import define_tool
from tests.support.center import apply_file, apply_policy, make_browser, wait_for_event
from tests.support.hosts import PROTOCOL_VERSIONS, get_refusal, get_text, get_ticket

WITHIN = {"tool": "echo", "argument": "text", "path_within": ["/srv/repo"]}


def amount(most, **more):
    return {"tool": "refund", "argument": "amount", "range": {"max": most}, "otherwise": "hold", **more}


@pytest.mark.parametrize("version", PROTOCOL_VERSIONS)
def test_a_failed_rule_refuses_and_says_why(center, shop, version):
    center.apply(shop.policy(rules=[WITHIN]))
    host = center.host("dev", version)
    assert host.text("shop_echo", text="/srv/repo/a") == "/srv/repo/a"
    refused = host.call("shop_echo", text="/srv/repo-old")
    assert get_text(refused) == 'shop_echo was refused: "text" must be a path within /srv/repo.'
    assert shop.ran("echo") == [{"text": "/srv/repo/a"}]
    assert wait_for_event("call.refused")["reason"] == "rule_failed"


def test_a_rule_only_ever_raises_the_approvals(center, shop):
    policy = shop.policy(rules=[amount(5000, approvals=2), amount(200)])
    policy["servers"]["shop"]["tools"]["refund"] = "low"
    center.apply(policy)
    host = center.host("dev")
    assert host.text("shop_refund", order="a", amount=200) == "refund done"
    held = [host.call("shop_refund", order="a", amount=value) for value in (201, 5001)]
    for result in held:
        center.approve(get_ticket(result), "ops1")
    assert [host.resume(get_ticket(result)).is_error for result in held] == [False, True]
    assert [call["amount"] for call in shop.ran("refund")] == [200, 201]


def test_a_role_s_rule_holds_for_its_members_alone(center, shop):
    center.apply(shop.policy(rules=[WITHIN | {"role": "developer"}]))
    assert get_refusal(center.host("dev").call("shop_echo", text="/etc")) == "rule_failed"
    assert center.host("ops1").text("shop_echo", text="/etc") == "/etc"


def test_an_absent_value_fails_unless_it_may_be_absent(center, shop):
    rule = {"tool": "get_reply", "argument": "result.branch", "not_in": ["main"]}
    center.apply(shop.policy(rules=[rule]))
    host = center.host("dev")
    assert "must be given" in get_text(host.call("shop_get_reply", result={"content": []}))
    center.apply(shop.policy(rules=[rule | {"if_present": True}]))
    assert not host.call("shop_get_reply", result={"content": []}).is_error
    assert get_refusal(host.call("shop_get_reply", result={"branch": "refs/heads/main"})) == "rule_failed"


def test_a_rule_added_after_approval_is_asked_at_dispatch(center, shop):
    host = center.host("ops1")
    ticket = get_ticket(host.call("shop_refund", order="a", amount=900))
    center.approve(ticket, "ops2")
    center.apply(shop.policy(rules=[amount(100, otherwise="refuse")]))
    assert host.resume(ticket).is_error
    assert shop.ran("refund") == []


def test_a_rule_on_no_existing_argument_is_refused(center, shop):
    with pytest.raises(PolicyError, match=r'echo has no argument "txt"\. It has: text'):
        apply_policy(shop.policy(rules=[WITHIN | {"argument": "txt"}]))
    body = {"server": "shop", "tools": ["ech"], "argument": "text", "kind": "in", "settings": {"values": ["a"]}}
    assert 'no tool \\"ech\\"' in center.api("admin").post("/rules/", json=body).text
    assert not Rule.objects.exists()


def test_a_new_server_s_rules_are_checked_against_what_it_offers(empty_center, shop, tmp_path):
    with pytest.raises(Exception, match='no argument "txt"'):
        apply_file(shop.policy(rules=[WITHIN | {"argument": "txt"}]), tmp_path)
    apply_file(shop.policy(rules=[WITHIN]), tmp_path)
    assert get_refusal(empty_center.host("dev").call("shop_echo", text="/etc")) == "rule_failed"


def test_a_rule_is_flagged_when_its_argument_goes(center, shop):
    center.apply(shop.policy(rules=[WITHIN]))
    shop.tools["echo"] = define_tool("echo", words="string")
    center.rediscover()
    assert 'no argument "text"' in center.api("admin").get("/rules/").json()["results"][0]["flaw"]
    assert "no argument" in make_browser("admin").get("/").text


def test_rules_and_limits_come_back_from_an_export_as_they_were(center, shop):
    sql = {"tool": ["echo", "add_note"], "argument": "text", "sql_read_only": {"dialect": "mysql", "max_rows": 5}}
    policy = shop.policy(rules=[WITHIN, amount(5, approvals=2, role="ops"), sql], limits=[{"calls": 5, "per": "hour"}])
    policy["roles"]["ops"] |= {"limits": [{"result_tokens": 9000}], "search": True, "pinned": ["shop_echo"]}
    center.apply(policy | {"limits": [{"calls": 100, "each": "token"}]})
    assert apply_policy(export_policy(), prune=True).changes == []
