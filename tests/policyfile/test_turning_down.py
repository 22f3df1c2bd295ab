"""A new tool can be turned down, and stays so until someone grades it by name."""

import pytest

from mcpcenter.models import Server, Tool
from mcpcenter.policyfile.export import export_policy
from mcpcenter.policyfile.yaml_nodes import PolicyError
from tests.support.center import apply_policy, make_browser
from tests.support.forms import read_form, submit_form

REVIEW = "/servers/shop/review/"


def get_new_tool():
    return Tool.objects.get(name="unheard_of")


def test_it_stays_down_through_saves_changes_patterns_and_an_export(center, shop):
    owner = make_browser("owner")
    field = f"grade-{get_new_tool().pk}"
    submit_form(owner, REVIEW, read_form(owner.get(REVIEW)) | {field: ""})
    submit_form(owner, REVIEW, read_form(owner.get(REVIEW)))
    assert get_new_tool().grade == ""
    shop.tools["unheard_of"]["description"] = "Reads something else now."
    center.rediscover()
    submit_form(owner, REVIEW, read_form(owner.get(REVIEW)))
    assert get_new_tool().grade == "" and "to review" not in owner.get("/").text

    exported = export_policy()
    assert apply_policy(exported, prune=True).changes == []
    center.api("admin").delete("/servers/shop/").raise_for_status()
    apply_policy(exported)
    center.apply({"servers": {"shop": {"url": shop.url, "owner": "owner", "tools": {"*": "low"}}}})
    assert Server.objects.get().first_discovered_at and get_new_tool().grade == ""

    submit_form(owner, REVIEW, read_form(owner.get(REVIEW)) | {f"grade-{get_new_tool().pk}": "low"})
    assert center.host("dev").text("shop_unheard_of") == "unheard_of done"


@pytest.mark.parametrize("with_fingerprint", [True, False])
def test_refusing_with_a_grade_activates_nothing(center, with_fingerprint):
    api = center.api("admin")
    address = f"/tools/{get_new_tool().pk}/"
    read = {"fingerprint": get_new_tool().seen_id} if with_fingerprint else {}
    refused = api.patch(address, json={"grade": "low", "refuse": True} | read).json()
    assert "shop_unheard_of" not in center.host("dev").names() and refused["turned_down"]
    taken_up = api.patch(address, json={"grade": "low"}).json()
    assert (taken_up["state"], taken_up["turned_down"]) == ("active", False)


def test_a_file_turns_a_tool_down_and_takes_it_up(center, shop):
    with pytest.raises(PolicyError, match="turned down has no grade"):
        apply_policy(shop.policy(tools={"unheard_of": {"grade": "low", "refuse": True}}))
    apply_policy(shop.policy(tools={"shop_echo": {"refuse": True}}))
    assert "shop_echo" not in center.host("dev").names()
    apply_policy(shop.policy())
    assert "shop_echo" in center.host("dev").names()
