"""Confirming a stored name lets it take effect, through every interface, and a row that covers nothing says so."""

import re
from html import unescape

import pytest

from mcpcenter.models import Approver, Grant, Role, Server, Token, Tool, User
from mcpcenter.policyfile.yaml_nodes import PolicyError
from tests.policyfile.test_tool_names import LOOK, LOW, list_tool_names, reload_policy
from tests.support.center import apply_file, apply_policy, list_events, make_browser
from tests.support.forms import read_form


def store_waiting_rows(center):
    """Store rows as the first release did, and return a function that tells which of them have an effect."""
    apply_policy({"skills": {"look": LOOK}, "users": {"outsider": {"grants": [{"server": "shop", "up_to": "low"}]}}})
    developer = Role.objects.get(name="developer")
    Grant.objects.create(member=User.objects.get(username="outsider"), skills=["skill_look"])
    Approver.objects.create(role=developer, server=Server.objects.get(), tools=["shop_refund"])
    token = center.token("ops1")
    Token.objects.filter(member__username="ops1").update(tools=["echo"])
    reload_policy()
    api = center.api("admin")

    def get_effects():
        approvers = api.post("/explain/", json={"member": "ops1", "tool": "shop_refund"}).json()["approvers"]
        return {
            "grant": "skill_look" in list_tool_names(center, "outsider"),
            "approver": approvers == ["dev"],
            "token": "shop_echo" in center.post(token, "tools/list").text,
        }

    assert not any(get_effects().values())
    return get_effects


def confirm_in_console(table):
    """Press the home page's button and go ahead. Return the text of the preview, and of the page that follows."""
    browser = make_browser("admin")
    button = re.search(rf'name="confirm" value="({table}:[\d:]+)"', browser.get("/").text)[1]
    preview = browser.post("/", {"confirm": button})
    assert list_events(f"{table}.names_confirmed") == []
    done = browser.post("/", read_form(preview), follow=True)
    assert done.status_code == 200
    browser.post("/", read_form(preview))  # A second time, which must record nothing.
    return unescape(preview.text), unescape(done.text)


def test_the_console_shows_what_confirming_does_and_then_does_it(center):
    get_effects = store_waiting_rows(center)
    for table, shown in [
        ("token", "It would then cover: shop_echo."),
        ("approver", "The role developer then approves"),
        ("grant", "<dd>skill_look</dd>"),
    ]:
        preview, done = confirm_in_console(table)
        assert shown in preview and "are confirmed" in done
        assert get_effects()[table] and len(list_events(f"{table}.names_confirmed")) == 1


def test_the_api_confirms_and_records_each_kind_of_row(center):
    get_effects = store_waiting_rows(center)
    api = center.api("admin")
    token = Token.objects.get(member__username="ops1")
    confirm = {"confirm_names": True}
    assert center.api("ops1").patch(f"/tokens/{token.pk}/", json=confirm).status_code == 403
    assert api.patch(f"/tokens/{token.pk}/", json={"tools": ["*"], "revision": 7}).status_code == 409
    assert "make a new one" in api.patch(f"/tokens/{token.pk}/", json=confirm | {"tools": ["*"]}).json()["tools"][0]
    assert not get_effects()["token"]
    for table, row in [("token", token), ("approver", Approver.objects.last()), ("grant", Grant.objects.last())]:
        for _time in range(2):
            assert api.patch(f"/{table}s/{row.pk}/", json=confirm).json()["flags"] == []
        assert get_effects()[table] and len(list_events(f"{table}.names_confirmed")) == 1
        assert list_events(f"{table}.changed") == []


def test_entries_that_the_rest_of_their_row_rules_out_are_flagged_or_refused(center, shop):
    center.add("hr", url=shop.url)
    api = center.api("admin")
    refused = api.post("/tokens/", json={"servers": ["shop"], "tools": ["hr_echo"]})
    assert "it is on hr, and the token is only for shop" in refused.json()["tools"][0]
    [flag] = api.post("/tokens/", json={"servers": ["shop"], "tools": ["hr_*", "echo"]}).json()["flags"]
    assert flag.startswith('"hr_*" has no effect')
    grant = api.post("/grants/", json={"member": "dev", "server": "shop", "tools": ["refund", "*"], "up_to": "low"})
    [flag] = grant.json()["flags"]
    assert flag.startswith('"refund" has no effect') and "only up to low" in make_browser("admin").get("/").text
    api.patch(f"/tools/{Tool.objects.get(exposed_name='shop_refund').pk}/", json={"grade": "low"})
    assert api.get(f"/grants/{grant.json()['id']}/").json()["flags"] == []


def store_placeholder(name, grade):
    """Store a grade under a name for hosts as the first release did."""
    Tool.objects.create(server=Server.objects.get(), name=name, exposed_name=f"shop_{name}", grade=grade)
    reload_policy()


def read_grades():
    return dict(Tool.objects.values_list("name", "grade"))


def test_applying_moves_a_stored_grade_to_its_tool_and_asks_before_it_gives_access(center, shop, tmp_path):
    written = {"shop_unheard_of": "low", "shop_refund": "low", "shop_echo": "high"}
    for name, grade in written.items():
        store_placeholder(name, grade)
    policy = shop.policy(tools=written)
    assert apply_file(policy, tmp_path).count("until `apply --confirm-names`") == 2
    assert list_tool_names(center, "dev") == LOW - {"shop_echo"} and "shop_echo" not in read_grades()
    assert 'The grade under "shop_refund" has no effect' in unescape(make_browser("admin").get("/").text)
    assert "flagged" not in apply_file(policy, tmp_path, "--confirm-names")
    assert list_tool_names(center, "dev") == LOW - {"shop_echo"} | {"shop_unheard_of", "shop_refund"}
    assert read_grades().keys().isdisjoint(written) and "The grade under" not in make_browser("admin").get("/").text
    assert apply_file(policy, tmp_path).startswith("No difference.")


def test_a_tool_s_own_name_beats_a_stored_grade_under_its_name_for_hosts(center, shop, tmp_path):
    store_placeholder("shop_refund", "low")
    output = apply_file(shop.policy(tools={"shop_refund": "low", "refund": "high"}), tmp_path, "--confirm-names")
    assert "Remove the first" in output and read_grades()["refund"] == "high"
    apply_policy(shop.policy(tools={"refund": "high"}))
    assert "shop_refund" not in read_grades()


def test_the_home_page_confirms_a_stored_grade(center):
    store_placeholder("shop_unheard_of", "low")
    owners_home = make_browser("owner").get("/").text
    assert "The grade under" in owners_home and 'name="confirm"' not in owners_home
    preview, _done = confirm_in_console("tool")
    assert "<dd>shop_unheard_of</dd>" in preview
    assert "shop_unheard_of" in list_tool_names(center, "dev") and "shop_unheard_of" not in read_grades()


def test_a_pattern_takes_only_a_grade(center, shop):
    for settings, error in ({"refuse": True}, "cannot be turned down"), ({"grade": "low"}, "takes only a grade"):
        with pytest.raises(PolicyError, match=f"a pattern {error}"):
            apply_policy(shop.policy(tools={"drop_*": settings}))
