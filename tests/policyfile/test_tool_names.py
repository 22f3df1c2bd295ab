"""Either name of a tool works wherever one is named, and a name that has no effect is refused or flagged."""

import json
import re

import pytest

from audit.log import log_transaction
from mcpcenter.models import Approver, Grant, Role, Server, Skill, Token, Tool
from mcpcenter.models.base import WHOLE_POLICY
from mcpcenter.policyfile.export import export_policy
from mcpcenter.policyfile.yaml_nodes import PolicyError
from tests.servers.full_protocol import FullProtocolServer
from tests.servers.shop import define_tool
from tests.support.asgi_server import AsgiServer
from tests.support.center import apply_file, apply_policy, make_browser, wait_for_event
from tests.support.forms import read_form, submit_form
from tests.support.released_samples import unpack_released_sample

LOW = {"shop_echo", "shop_get_env", "shop_get_reply", "shop_get_when_open"}
LOOK = {"description": "Looks.", "steps": [{"id": "one", "server": "shop", "tool": "get_env"}]}


def list_tool_names(center, user=None, **token):
    """Return the tools that a new token of the user lists, without the center's own."""
    tools = center.post(center.token(user, **token), "tools/list").json()["result"]["tools"]
    return {tool["name"] for tool in tools} - {"center_continue"}


def reload_policy():
    """Have the center read rows that were stored directly. Clearing its cache would race with a load under way."""
    with log_transaction() as log:
        log.changed_parts.add(WHOLE_POLICY)


def grant_to(user, *grants):
    apply_policy({"users": {user: {"grants": list(grants)}}})


def add_tool(center, shop, name, slug="shop"):
    shop.tools[name] = define_tool(name)
    center.rediscover(slug)
    added = Tool.objects.get(server__slug=slug, name=name)
    center.api("admin").patch(f"/tools/{added.pk}/", json={"grade": "low"}).raise_for_status()


def test_denies_and_grants_take_either_name_and_commas(center):
    for server, written, meant in [
        ("shop", "shop_echo", {"shop_echo"}),
        ("*", "shop_get_env", {"shop_get_env"}),
        ("*", "shop_get_*", LOW - {"shop_echo"}),
        ("shop", "echo, shop_get_env", {"shop_echo", "shop_get_env"}),
        ("*", "echo，get_env、get_reply", LOW - {"shop_get_when_open"}),
    ]:
        grant_to("dev", {"server": server, "tools": [written], "deny": True})
        allow = {"server": server, "tools": [written]}
        grant_to("outsider", allow)
        assert (list_tool_names(center, "dev"), list_tool_names(center, "outsider")) == (LOW - meant, meant), written
        assert apply_policy({"users": {"outsider": {"grants": [allow]}}}).changes == []


def test_approvers_skills_tokens_explain_and_asking_take_either_name(center):
    steps = [{"id": "one", "server": "shop", "tool": "shop_get_env"}]
    finance = {"members": ["owner"], "approves": [{"server": "shop", "tools": ["shop_refund"]}]}
    policy = {
        "users": {"owner": {}, "dev": {"grants": [{"skills": ["skill_look"]}]}},
        "roles": {"finance": finance},
        "skills": {"look": LOOK | {"steps": steps}},
    }
    apply_policy(policy)
    assert apply_policy(policy).changes == []
    assert list_tool_names(center, "dev", tools=["get_env, look"]) == {"shop_get_env", "skill_look"}
    explained = center.api("admin").post("/explain/", json={"member": "ops1", "tool": "refund"}).json()
    assert explained["approvers"] == ["owner"]
    assert "Decided by" in make_browser("admin").get("/explain/?member=ops1&tool=refund").text
    asked = center.api("dev").post("/approvals/", json={"tool": "add_note", "hours": 1, "reason": "Notes."})
    assert asked.json()["name"] == "shop_add_note"
    grant_to("dev", {"skills": ["look"]}, {"server": "*", "tools": ["skill_look"], "deny": True})
    assert list_tool_names(center, "dev") == LOW


def test_names_written_before_discovery_work_after_it(empty_center, shop, tmp_path):
    shop.tools["shop_status"] = define_tool("shop_status")
    grades = {"shop_echo": "low", "shop_get_*": "low", "shop_status": "low", "add_note, refund": "high", "ecco": "low"}
    policy = shop.policy(tools=grades) | {
        "skills": {"look": LOOK | {"steps": [LOOK["steps"][0] | {"tool": "shop_echo"}]}}
    }
    policy["users"]["outsider"] = {"grants": [{"server": "shop", "tools": ["shop_get_env", "shop_status", "typo"]}]}
    output = apply_file(policy, tmp_path)
    assert list_tool_names(empty_center, "outsider") == {"shop_get_env", "shop_shop_status"}
    assert list_tool_names(empty_center, "dev") == LOW | {"shop_shop_status", "skill_look"}
    assert Tool.objects.get(name="refund").grade == "high" and Skill.objects.get().steps[0]["tool"] == "echo"
    assert re.findall(r'"(\w+)" matches nothing', output) == ["typo", "ecco"]
    assert apply_policy(policy, prune=True).changes == []


def test_an_exact_name_that_matches_nothing_is_refused_with_a_likely_fix(center, shop, tmp_path):
    api = center.api("admin")
    for address, row in [
        ("grants", {"role": "ops", "server": None, "deny": True}),
        ("grants", {"role": "ops", "server": "shop"}),
        ("approvers", {"role": "ops", "server": "shop"}),
        ("limits", {"calls": 1}),
        ("tokens", {}),
    ]:
        refused = api.post(f"/{address}/", json=row | {"tools": ["echo, shop_refnd"]})
        error = 'There is no tool "shop_refnd". Did you mean "shop_refund"?'
        if row.get("deny") or address == "limits":
            error += ' If it is still to come, write a pattern, such as "shop_refnd*".'
        assert refused.json()["tools"] == [error], address
    assert api.post("/limits/", json={"calls": 1, "tools": [" ，"]}).status_code == 400
    assert api.patch("/roles/ops/", json={"pinned": ["ecko"]}).status_code == 400
    assert "A grade of `shop` is flagged" in apply_file(shop.policy(tools={"to_come": "high"}), tmp_path)
    with pytest.raises(PolicyError, match='no skill "skill_look"'):
        grant_to("dev", {"skills": ["skill_look"]})
    browser = make_browser("admin")
    page = f"/mcpcenter/role/{Role.objects.get(name='ops').pk}/change/"
    assert "Did you mean" in submit_form(browser, page, read_form(browser.get(page)) | {"grants-0-tools": "refnd"}).text


def test_a_member_learns_nothing_of_a_hidden_tool(center):
    api = center.api("dev")
    answers = [api.post("/tokens/", json={"tools": [name]}) for name in ("unheard_of", "unheard_if")]
    assert [answer.status_code for answer in answers] == [400, 400]
    assert answers[0].text.replace("unheard_of", "unheard_if", 1) == answers[1].text
    assert api.post("/explain/", json={"tool": "unheard_of"}).json()["reason"] == "no_such_tool"


def test_a_uri_keeps_its_comma_and_two_uris_are_two(center, stack):
    center.add("docs", url=f"{stack.enter_context(AsgiServer(FullProtocolServer().http_app)).url}/mcp")
    template = Tool.objects.filter(kind="template").first().name.partition("{")[0]
    written = [f"{template}a,b", f"{template}c, d", f"{template}e,{template}f、{template}g"]
    made = center.api("admin").post("/grants/", json={"role": "ops", "server": "docs", "resources": written}).json()
    assert made["resources"] == [template + rest for rest in ("a,b", "c, d", "e", "f", "g")] and made["flags"] == []


def test_no_server_gains_a_grant_by_naming_its_tool_like_another(center, shop):
    center.add("other", url=shop.url)
    grant_to("outsider", {"server": "*", "tools": ["shop_echo", "shop_get_e*"]}, {"server": "shop", "tools": ["s*"]})
    for name in ("shop_echo", "shop_get_everything"):
        add_tool(center, shop, name, "other")
    assert list_tool_names(center, "outsider") == {"shop_echo", "shop_get_env"}
    refused = center.api("admin").post("/grants/", json={"member": "dev", "server": None, "tools": ["shop_echo"]})
    rows = re.findall("`(.*?)`", refused.json()["tools"][0])
    assert rows == ['{server: other, tools: ["other_shop_echo"]}', '{server: shop, tools: ["echo"]}']
    for row, meant in zip(rows, ("other_shop_echo", "shop_echo"), strict=True):
        apply_policy(f"users: {{outsider: {{grants: [{row}]}}}}")
        assert list_tool_names(center, "outsider") == {meant}
    center.rediscover()
    with pytest.raises(PolicyError, match="could mean two tools"):
        apply_policy(shop.policy(tools={"shop_echo": "low"}))


def test_what_stops_matching_is_flagged_and_blocks_nothing(center, shop, tmp_path):
    policy = shop.policy(rules=[{"tool": "add_note", "argument": "text", "in": ["a"]}])
    policy["roles"]["developer"]["grants"].append({"server": "shop", "tools": ["shop_add_note", "export_*"]})
    policy["skills"] = {"look": LOOK | {"steps": [LOOK["steps"][0] | {"tool": "add_note"}]}}
    assert '"export_*" matches nothing' in apply_file(policy, tmp_path)
    del shop.tools["add_note"]
    center.rediscover()
    browser = make_browser("admin")
    page = f"/mcpcenter/role/{Role.objects.get(name='developer').pk}/change/"
    browser.post(f"/mcpcenter/tool/{Tool.objects.get(name='add_note').pk}/delete/", {"post": "yes"})
    assert not Tool.objects.filter(name="add_note").exists()
    for shown in (page, "/"):
        assert "&quot;shop_add_note&quot; matches nothing" in browser.get(shown).text
        assert "matches nothing" not in make_browser("dev").get(shown).text
    assert submit_form(browser, page, read_form(browser.get(page)) | {"grants-1-up_to": "high"}).status_code == 302
    output = apply_file(export_policy(), tmp_path, "--prune")
    assert output.startswith("No difference.") and '"shop_add_note" matches nothing' in output
    edited = (
        export_policy().replace("up_to: high", "up_to: low").replace("Looks.", "Sees.").replace("in: [a]", "in: [b]")
    )
    assert {change["kind"] for change in apply_policy(edited).changes} >= {"grant.added", "rule.added", "skill.changed"}


def test_stored_names_that_would_give_access_wait_for_an_administrator(center, tmp_path):
    shop = Server.objects.get()
    ops = Role.objects.get(name="ops")
    developer = Role.objects.get(name="developer")
    grants = [
        Grant.objects.create(role=developer, server=shop, tools=[name]) for name in ("shop_refund", "add_note, x")
    ]
    Approver.objects.create(role=developer, server=shop, tools=["shop_drop_table"])
    token = center.token("ops1")
    Token.objects.filter(member__username="ops1").update(tools=["echo"])
    Grant.objects.create(role=ops, server=shop, tools=["shop_refund，add_note"], deny=True)
    reload_policy()
    api = center.api("admin")

    def read_access():
        approvers = api.post("/explain/", json={"member": "ops1", "tool": "shop_drop_table"}).json()["approvers"]
        narrowed = [tool["name"] for tool in center.post(token, "tools/list").json()["result"]["tools"]]
        return list_tool_names(center, "dev") - LOW, approvers, narrowed

    api.patch(f"/grants/{grants[0].pk}/", json={"approvals": 0})
    output = apply_file(export_policy().replace("approvals: 0", "approvals: 1"), tmp_path)
    assert list_tool_names(center, "ops2") == LOW | {"shop_drop_table"}
    assert read_access() == (set(), ["ops2", "ops3"], ["center_continue"])
    assert output.count("until an administrator confirms") == 4

    api.patch(f"/grants/{grants[1].pk}/", json={"confirm_names": True})
    assert read_access()[0] == {"shop_add_note"}
    browser = make_browser("admin")
    button = re.search(r'name="confirm" value="(grant:[\d:]+)"', browser.get("/").text)[1]
    assert make_browser("dev").post("/", {"confirm": button}).status_code == 403
    assert submit_form(browser, "/", {"confirm": button}).status_code == 302
    assert read_access()[0] == {"shop_add_note", "shop_refund"}
    assert wait_for_event("grant.names_confirmed")["actor"] == "admin"
    assert "confirms" not in apply_file(export_policy(), tmp_path, "--confirm-names")
    assert read_access()[1:] == (["dev"], ["center_continue", "shop_echo"])


@pytest.mark.long
def test_an_upgrade_turns_stored_denies_on_and_leaves_stored_grants_off(installed):
    with unpack_released_sample(installed) as database:
        for tools, deny in (["shop_echo"], True), (["shop_add_note"], False):
            database.execute(
                "INSERT INTO mcpcenter_grant (revision, role_id, up_to, tools, resources, prompts, skills, deny) "
                "SELECT 0, id, '', ?, '[]', '[]', '[]', ? FROM mcpcenter_role WHERE name = 'developer'",
                [json.dumps(tools), deny],
            )
    installed.serve()
    assert list_tool_names(installed, "dev") == LOW - {"shop_echo"}
    assert "until an administrator confirms" in installed.run("apply", "-", stdin=installed.output("export")).stderr
    installed.output("apply", "-", "--confirm-names", stdin=installed.output("export"))
    assert "shop_add_note" in list_tool_names(installed, "dev") and "intact" in installed.output("verify_audit")
