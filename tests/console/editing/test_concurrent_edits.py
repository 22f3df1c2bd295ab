"""A page that was open while someone else changed its rows undoes nothing when it is saved."""

from datetime import timedelta

import pytest
from django.utils.timezone import now

from mcpcenter.models import Grant, Membership, Role, Skill, Tool, User
from tests.support.center import make_browser
from tests.support.forms import read_form, submit_form

REVIEW_URL = "/servers/shop/review/"


@pytest.fixture
def admin(center):
    return make_browser("admin")


@pytest.fixture
def other(center):
    """This is another administrator, who uses the API."""
    return center.api("admin")


def get_role_url():
    return f"/mcpcenter/role/{Role.objects.get(name='developer').pk}/change/"


def get_user_url():
    return f"/mcpcenter/user/{User.objects.get(username='dev').pk}/change/"


def add_row(api, table, **row):
    return api.post(f"/{table}/", json=row).raise_for_status().json()["id"]


def test_a_role_page_keeps_the_denies_and_removals_of_another(admin, other):
    allow = Grant.objects.get(role__name="developer").pk
    removed = add_row(other, "grants", role="developer", server="shop", tools=["add_note"])
    deny = add_row(other, "grants", role="developer", server="shop", tools=["echo"], deny=True)
    form = read_form(admin.get(get_role_url()))
    other.patch(f"/grants/{deny}/", json={"tools": ["echo", "get_env"]})
    other.delete(f"/grants/{removed}/")
    new = add_row(other, "grants", role="developer", server="shop", tools=["get_reply"], deny=True)
    assert (
        submit_form(admin, get_role_url(), form | {"description": "mine", "grants-0-up_to": "medium"}).status_code
        == 302
    )
    assert list(Grant.objects.filter(role__description="mine").order_by("pk").values_list("pk", "up_to", "tools")) == [
        (allow, "medium", []),
        (deny, "", ["echo", "get_env"]),
        (new, "", ["get_reply"]),
    ]


def test_a_row_that_both_changed_keeps_the_others_value_however_often_it_is_saved(admin, other):
    deny = add_row(other, "grants", role="developer", server="shop", tools=["echo"], deny=True)
    form = read_form(admin.get(get_role_url()))
    other.patch(f"/grants/{deny}/", json={"tools": ["echo", "get_env"]})
    refused = submit_form(admin, get_role_url(), form | {"grants-1-tools": "echo\r\nget_reply", "description": "mine"})
    assert "Someone else changed" in refused.text and "Yours was: echo, get_reply." in refused.text
    assert submit_form(admin, get_role_url(), read_form(refused)).status_code == 302
    assert Grant.objects.get(pk=deny, role__description="mine").tools == ["echo", "get_env"]


def test_a_row_that_became_a_deny_is_not_deleted_unseen(admin, other):
    grant = add_row(other, "grants", role="developer", server="shop", tools=["echo"])
    form = read_form(admin.get(get_role_url()))
    other.patch(f"/grants/{grant}/", json={"deny": True})
    refused = submit_form(admin, get_role_url(), form | {"grants-1-DELETE": "on"})
    assert submit_form(admin, get_role_url(), read_form(refused)).status_code == 302
    assert Grant.objects.get(pk=grant).deny


def test_a_user_page_keeps_a_shortened_expiry_and_a_removed_power_also_after_a_conflict(admin, other):
    membership = Membership.objects.get(member__username="dev").pk
    late = now() + timedelta(days=30)
    soon = (now() + timedelta(hours=1)).replace(microsecond=0)
    other.patch(f"/memberships/{membership}/", json={"expires_at": late.isoformat()})
    other.patch("/users/dev/", json={"is_auditor": True})
    grant = add_row(other, "grants", member="dev", server="shop", tools=["refund"])
    form = read_form(admin.get(get_user_url()))
    for row in (f"/memberships/{membership}/", f"/grants/{grant}/"):
        other.patch(row, json={"expires_at": soon.isoformat()})
    other.patch("/users/dev/", json={"is_auditor": False})
    refused = submit_form(admin, get_user_url(), form | {"name": "Mine"})
    assert "Someone else changed" in refused.text
    assert submit_form(admin, get_user_url(), read_form(refused)).status_code == 302
    assert User.objects.values_list("name", "is_auditor").get(username="dev") == ("Mine", False)
    assert Membership.objects.get(pk=membership).expires_at == Grant.objects.get(pk=grant).expires_at == soon


def test_members_that_another_added_push_no_row_off_the_page(center, admin):
    names = [f"a{number:02}" for number in range(26)]
    form = read_form(admin.get(get_role_url()))
    center.apply({"users": dict.fromkeys(names), "roles": {"developer": {"members": [*names, "dev"]}}})
    assert submit_form(admin, get_role_url(), form | {"memberships-0-DELETE": "on"}).status_code == 302
    assert sorted(Role.objects.get(name="developer").memberships.values_list("member__username", flat=True)) == names


def test_going_ahead_undoes_nothing_and_shows_an_effect_that_has_changed(admin, other):
    deny = add_row(other, "grants", role="developer", server="shop", tools=["echo"], deny=True)
    preview = admin.post(get_role_url(), read_form(admin.get(get_role_url())) | {"grants-0-up_to": "high"})
    assert "shop_refund" in preview.text
    other.patch(f"/grants/{deny}/", json={"tools": ["echo", "get_env"]})
    add_row(other, "memberships", role="developer", member="outsider")
    again = admin.post(get_role_url(), read_form(preview))
    assert "this is the effect now" in again.text and "outsider" in again.text
    assert admin.post(get_role_url(), read_form(again)).status_code == 302
    assert Grant.objects.get(pk=deny).tools == ["echo", "get_env"]
    assert Grant.objects.get(role__name="developer", deny=False).up_to == "high"


def test_a_review_page_never_puts_back_a_grade_that_another_raised(admin, other):
    echo, note, new = (Tool.objects.get(name=name).pk for name in ("echo", "add_note", "unheard_of"))
    form = read_form(admin.get(REVIEW_URL))
    for tool in (echo, note, new):
        other.patch(f"/tools/{tool}/", json={"grade": "critical"})
    reply = submit_form(admin, REVIEW_URL, form | {f"grade-{note}": "low"})
    assert {tool.grade for tool in Tool.objects.filter(pk__in=[echo, note, new])} == {"critical"}
    assert "Someone else changed" in reply.text
    assert submit_form(admin, REVIEW_URL, read_form(reply)).status_code == 302
    assert {tool.grade for tool in Tool.objects.filter(pk__in=[echo, note, new])} == {"critical"}


def test_a_skill_draft_is_never_saved_over_anothers_change(center, admin, other):
    step = {"id": "one", "server": "shop", "tool": "get_env"}
    center.apply({"skills": {"look": {"description": "Looks.", "steps": [step]}}})
    page = f"/mcpcenter/skill/{Skill.objects.get().pk}/change/"
    form = read_form(admin.get(page))
    other.patch("/skills/look/", json={"steps": [step | {"tool": "get_when_open"}]})
    refused = admin.post(page, form | {"description": "Mine.", "save": "1"})
    admin.post(page, read_form(refused) | {"save": "1"})
    assert Skill.objects.get().steps[0]["tool"] == "get_when_open"


def test_the_api_refuses_a_roles_nested_rows_unless_they_are_the_stored_ones(other):
    role = other.get("/roles/developer/").json()
    assert other.patch("/roles/developer/", json=role | {"description": "mine"}).status_code == 200
    deny = {"server": "shop", "tools": ["echo"], "deny": True}
    refused = other.patch("/roles/developer/", json={"grants": [*role["grants"], deny]})
    assert refused.status_code == 400 and "/api/v1/grants/" in refused.text
    assert other.post("/roles/", json={"name": "new", "members": ["dev"]}).status_code == 400
