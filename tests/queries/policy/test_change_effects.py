"""These tests check the dry runs that preview a policy change, and the explanations of decisions."""

import pytest

from mcpcenter.models import Grant, Rule, Tool
from tests.support.center import apply_file, list_events, make_browser
from tests.support.waiting import wait_until

SHORT_TEXT_RULE = {
    "server": "shop",
    "tools": ["echo"],
    "argument": "text",
    "kind": "matches",
    "settings": {"pattern": ".{0,3}"},
}


@pytest.fixture
def center_with_calls(center):
    host = center.host("dev")
    for text in ("a", "long one", "long two", "x" * 17_000):
        host.text("shop_echo", text=text)
    wait_until(lambda: len(list_events("call.finished")) == 4)
    return center


def test_a_rule_s_effect_on_past_calls_is_shown_and_nothing_is_saved(center_with_calls):
    effect = center_with_calls.api("admin").post("/rules/?dry_run=true", json=SHORT_TEXT_RULE).json()
    assert (effect["calls"], effect["different"], effect["undecidable"]) == (4, 2, 1)
    assert effect["examples"][0]["after"] == 'refused: "text" must match .{0,3} as a whole.'
    assert not Rule.objects.exists()
    assert list_events("rule.added") == []
    assert center_with_calls.host("dev").text("shop_echo", text="long three")


def test_who_gains_and_loses_by_a_grade_or_a_grant(center_with_calls):
    api = center_with_calls.api("admin")
    echo = Tool.objects.get(name="echo")
    shifts = api.patch(f"/tools/{echo.pk}/?dry_run=true", json={"grade": "high"}).json()["shifts"]
    assert [(shift["members"], shift["lost"], shift["more_approvals"]) for shift in shifts] == [
        (["dev"], ["shop_echo"], []),
        (["ops1", "ops2", "ops3"], [], ["shop_echo"]),
    ]
    grant = Grant.objects.get(role__name="developer")
    assert api.patch(f"/grants/{grant.pk}/?dry_run=1", json={"up_to": "medium"}).json()["shifts"][0]["gained"] == [
        "shop_add_note"
    ]
    assert api.delete("/servers/shop/?dry_run=true").status_code == 400
    assert Tool.objects.get(name="echo").grade == "low"


def test_a_dry_run_of_a_file_shows_its_effect(center_with_calls, shop, tmp_path):
    policy = shop.policy()
    policy["roles"]["developer"]["grants"].append({"server": "shop", "tools": ["echo"], "deny": True})
    printed = apply_file(policy, tmp_path, "--dry-run")
    assert "shop_echo" in printed.partition("dev:")[2]
    assert "3 would be decided differently, and 1 are undecidable" in printed


def test_an_explanation_names_the_grant_or_rule(center, shop):
    api = center.api("admin")
    rule = api.post("/rules/", json=SHORT_TEXT_RULE | {"otherwise": "hold"}).json()
    held = api.post("/explain/", json={"member": "dev", "tool": "shop_echo", "arguments": {"text": "long"}}).json()
    assert (held["decision"], held["approvers"]) == ("hold", ["ops1", "ops2", "ops3"])
    assert (held["decided_by"]["type"], held["decided_by"]["id"]) == ("rule", rule["id"])
    allowed = center.api("dev").post("/explain/", json={"tool": "shop_echo"}).json()
    assert (allowed["decision"], allowed["decided_by"]["type"]) == ("allow", "grant")
    assert center.api("dev").post("/explain/", json={"member": "ops1", "tool": "shop_echo"}).status_code in (400, 403)
    assert "no such member" in make_browser("dev").get("/explain/?member=ops1&tool=shop_echo").text
    assert shop.calls == []
