"""The API applies or refuses what it is sent, and what programs sent to the first release still works."""

from django.utils.timezone import now

from mcpcenter.api.urls import router
from mcpcenter.models import Token, Tool
from tests.policyfile.test_tool_names import LOOK
from tests.support.center import apply_policy, make_browser, wait_for_event

EVENT_FILTERS = "member since until kind subject server tool grade outcome host session trace_id ticket search"


def list_rows(api, query):
    return api.get(f"/{query}").raise_for_status().json()["results"]


def test_a_blank_value_is_no_filter_only_where_it_always_was(center):
    api = center.api("admin")
    for path, names in [
        ("changes", EVENT_FILTERS),
        ("events", EVENT_FILTERS),
        ("tools", "server kind grade name search limit cursor"),
        ("approvals", "state kind"),
        ("deliveries", "state"),
    ]:
        blank = "&".join(f"{name}=" for name in names.split())
        assert list_rows(api, f"{path}/?{blank}") == list_rows(api, f"{path}/"), path
    assert {row["kind"] for row in list_rows(api, "events/?since=&kind=role.added")} == {"role.added"}
    assert "leave it out" in api.get("/tokens/?member=").json()["member"][0]


def test_every_list_of_the_first_release_searches(center):
    api = center.api("admin")
    api.post("/limits/", json={"calls": 1, "tools": ["查询*"]}).raise_for_status()
    api.post("/limits/", json={"calls": 1, "server": "shop"}).raise_for_status()
    for path in {prefix for prefix, _view, _name in router.registry} - {"exposures"}:
        assert list_rows(api, f"{path}/?search=zzqq") == [], path
    for query, field, wanted in [
        ("memberships/?search=OPS2", "member", ["ops2"]),
        ("grants/?search=devel", "role", ["developer"]),
        ("limits/?search=查询", "tools", [["查询*"]]),
        ("grades/?search=crit", "grade", ["critical"]),
    ]:
        assert [row[field] for row in list_rows(api, query)] == wanted, query


def test_the_logs_filters_take_patterns_skills_and_extreme_times(center):
    apply_policy({"skills": {"look": LOOK}, "users": {"dev": {"grants": [{"skills": ["look"]}]}}})
    host = center.host("dev")
    host.text("shop_echo", text="a")
    host.text("skill_look")
    wait_for_event("skill.finished")
    api = center.api("admin")
    for tool_filter, names in [
        ("shop_get_*", {"shop_get_env"}),
        ("ec*,skill_look", {"shop_echo", "skill_look"}),
        ("skill_look", {"skill_look"}),
        ("hr_*", set()),
    ]:
        for path in ("calls/?", "events/?outcome=ok&"):
            assert {row["name"] for row in list_rows(api, f"{path}tool={tool_filter}")} == names, (path, tool_filter)
    assert [row["name"] for row in list_rows(api, "tools/?name=shop_ref*")] == ["refund"]
    console_page = make_browser("admin").get("/mcpcenter/call/?tool=ec*")
    assert [call.tool for call in console_page.context["found"].events] == ["echo"]
    for name in ("outcome", "grade"):
        assert list(api.get(f"/events/?{name}=zzqq").json()) == [name]
    assert list_rows(api, "events/?outcome=ok&grade=low")
    for path in ("events", "calls"):
        assert list_rows(api, f"{path}/?since=0001-01-01T00:00:00%2B12:00&until=9999-12-31T23:59:59-12:00")
        assert list_rows(api, f"{path}/?since=9999-12-31T23:59:59-12:00") == []


def test_a_read_only_field_with_another_value_is_refused_with_advice(center):
    api = center.api("admin")
    tool = f"/tools/{Tool.objects.get(name='unheard_of').pk}/"
    whole_row = api.patch(tool, json={"refuse": True}).json()
    for path, body, field, advice in [
        (tool, {"turned_down": False}, "turned_down", "a `grade` to take it up"),
        (tool, {"refuse": False}, "refuse", "a `grade` to take it up"),
        (tool, {"state": "active"}, "state", "Send a `grade`"),
        (tool, whole_row | {"state": "active"}, "state", "Send a `grade`"),
        ("/servers/shop/", {"grade": "low"}, "grade", "/api/v1/tools/"),
        ("/roles/ops/", {"members": []}, "members", "/api/v1/memberships/"),
        ("/users/dev/", {"id": 999}, "id", "Leave it out"),
        (f"/tokens/{Token.objects.get().pk}/", {"state": "revoked"}, "state", "/revoke/"),
    ]:
        reply = api.patch(path, json=body)
        assert (reply.status_code, list(reply.json())) == (400, [field]) and advice in reply.json()[field][0]
    assert api.post("/memberships/", json={"role": "ops", "member": "dev", "source": "provider"}).status_code == 400
    assert api.patch(tool, json=whole_row | {"grade": "low"}).json()["state"] == "active"
    assert api.patch(tool, json=whole_row | {"grade": "high"}).status_code == 409


def test_every_row_can_be_sent_back_after_its_volatile_fields_have_changed(center, shop):
    policy = shop.policy(rules=[{"tool": "add_note", "argument": "text", "in": ["a"]}], limits=[{"calls": 9}])
    policy["roles"]["ops"]["grants"].append({"server": "shop", "tools": ["add_note"]})
    policy["skills"] = {"look": LOOK | {"steps": [LOOK["steps"][0] | {"tool": "add_note"}]}}
    apply_policy(policy)
    api = center.api("admin")
    keys = {"servers": "slug", "users": "username", "roles": "name", "skills": "name", "grades": "grade"}
    keys |= dict.fromkeys(["memberships", "grants", "approvers", "rules", "limits", "tokens", "tools"], "id")
    rows_by_url = {f"/{table}/{row[key]}/": row for table, key in keys.items() for row in list_rows(api, f"{table}/")}
    del shop.tools["add_note"], shop.tools["drop_table"]
    center.rediscover()
    api.patch(f"/tools/{Tool.objects.get(name='drop_table').pk}/", json={"grade": "low"}).raise_for_status()
    Token.objects.update(last_used_at=now())
    for path, row in rows_by_url.items():
        has_changed = row.get("name") in ("add_note", "drop_table")
        assert api.patch(path, json=row).status_code == (409 if has_changed else 200), path
    for row in list_rows(api, "tools/?name=add_note"):
        assert api.patch(f"/tools/{row['id']}/", json=row).status_code == 200
    assert api.post("/limits/", json=list_rows(api, "limits/")[0] | {"calls": 5}).status_code == 201
