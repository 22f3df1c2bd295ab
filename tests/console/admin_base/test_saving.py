"""The console holds the audit log's lock only while it writes, and still saves a page as a whole or not at all."""

from itertools import count

import pytest
from django.contrib.admin import AdminSite, ModelAdmin
from django.forms import BaseForm

from mcpcenter.actions.credentials import typed_credentials
from mcpcenter.console.admins.roles import RoleAdmin
from mcpcenter.console.admins.secrets import SecretAdmin
from mcpcenter.console.admins.servers import ServerAdmin
from mcpcenter.console.links import get_page_url
from mcpcenter.models import Grant, Role, Secret, Server, User
from tests.support.center import list_events, make_browser
from tests.support.forms import read_form, submit_form
from tests.support.transactions import track_transactions


@pytest.fixture
def admin(center):
    return make_browser("admin")


@pytest.fixture
def other(center):
    """This is another administrator, who uses the API."""
    return center.api("admin")


@pytest.fixture
def role(center):
    return Role.objects.get(name="developer")


def interrupt(monkeypatch, admin_class, method, change, times=1):
    """Make `change` just before each of the next calls of an admin's method."""
    original = getattr(admin_class, method)
    calls = count()

    def wrapper(*args, **kwargs):
        if next(calls) < times:
            change()
        return original(*args, **kwargs)

    monkeypatch.setattr(admin_class, method, wrapper)


def test_a_form_is_read_validated_and_rendered_outside_the_logs_lock(admin, role, monkeypatch):
    page = get_page_url(role)
    form = read_form(admin.get(page))
    in_transaction = track_transactions(
        monkeypatch, (ModelAdmin, "get_object"), (BaseForm, "full_clean"), (AdminSite, "each_context")
    )
    assert "not one of the available choices" in admin.post(page, form | {"grants-0-up_to": "any"}).text
    assert submit_form(admin, page, form | {"description": "first", "grants-0-up_to": "high"}).status_code == 302
    assert "Someone else changed" in admin.post(page, form | {"description": "second"}).text
    assert submit_form(admin, f"/mcpcenter/role/{role.pk}/delete/", {"post": "yes"}).status_code == 302
    for kind in ("role.changed", "grant.changed", "role.deleted"):
        assert len(list_events(kind, actor="admin")) == 1, kind
    assert in_transaction == {"get_object": {False}, "full_clean": {False}, "each_context": {False}}


# The first comes between the merge and the reading of the inlines, and the second between validation and the lock.
@pytest.mark.parametrize("method", ["get_formset_kwargs", "save_model"])
def test_a_change_made_during_a_save_is_not_undone(admin, other, role, monkeypatch, method):
    grant = role.grants.get()
    form = read_form(admin.get(get_page_url(role)))
    interrupt(monkeypatch, RoleAdmin, method, lambda: other.patch(f"/grants/{grant.pk}/", json={"up_to": "medium"}))
    assert admin.post(get_page_url(role), form | {"description": "mine"}).status_code == 302
    assert Grant.objects.get(role__description="mine").up_to == "medium"


def test_a_row_that_another_changes_during_a_save_is_not_deleted_unseen(admin, other, role, monkeypatch):
    grant_id = other.post("/grants/", json={"role": "developer", "server": "shop", "tools": ["echo"]}).json()["id"]
    form = read_form(admin.get(get_page_url(role)))
    interrupt(monkeypatch, RoleAdmin, "save_model", lambda: other.patch(f"/grants/{grant_id}/", json={"deny": True}))
    reply = submit_form(admin, get_page_url(role), form | {"description": "mine", "grants-1-DELETE": "on"})
    assert "Someone else changed" in reply.text
    assert Grant.objects.get(pk=grant_id, role__description="").deny


def test_a_save_gives_up_on_rows_that_keep_changing(admin, other, role, monkeypatch):
    grant = role.grants.get()
    form = read_form(admin.get(get_page_url(role)))
    approvals = count()

    def change_grant():
        other.patch(f"/grants/{grant.pk}/", json={"approvals": next(approvals)}).raise_for_status()

    interrupt(monkeypatch, RoleAdmin, "save_model", change_grant, times=5)
    reply = admin.post(get_page_url(role), form | {"description": "mine"})
    assert "Someone else changed" in reply.text and 'value="mine"' in reply.text
    assert Grant.objects.get(pk=grant.pk, role__description="").approvals == 2


def test_a_refused_inline_row_undoes_its_parents_change(admin, other, role, monkeypatch):
    new_member = {"memberships-TOTAL_FORMS": 2, "memberships-1-member": User.objects.get(username="outsider").pk}
    form = read_form(admin.get(get_page_url(role))) | new_member | {"description": "mine"}
    confirmed = read_form(admin.post(get_page_url(role), form))
    del confirmed["_effect_version"]  # So there is no second preview, and it is the real save that is refused.
    interrupt(monkeypatch, RoleAdmin, "save_model", lambda: other.delete("/users/outsider/").raise_for_status())
    assert "is not a valid choice" in admin.post(get_page_url(role), confirmed).text
    assert Role.objects.get(pk=role.pk).description == ""
    assert list_events("role.changed", actor="admin") == []


def test_a_save_does_not_bring_back_the_first_grades_that_a_discovery_has_just_used(admin, monkeypatch):
    Server.objects.update(first_grades={"tools": {"*": "low"}})
    page = get_page_url(Server.objects.get())
    form = read_form(admin.get(page))
    interrupt(monkeypatch, ServerAdmin, "save_model", lambda: Server.objects.update(first_grades={}))
    assert admin.post(page, form | {"title": "mine"}).status_code == 302
    assert Server.objects.values_list("title", "first_grades").get() == ("mine", {})


def test_adding_a_secret_never_replaces_one_that_was_added_meanwhile(admin, other, monkeypatch):
    theirs = {"name": "key", "value": "theirs-123456"}
    interrupt(monkeypatch, SecretAdmin, "save_model", lambda: other.post("/secrets/", json=theirs).raise_for_status())
    page = admin.post("/mcpcenter/secret/add/", {"name": "key", "source": "stored", "value": "mine-123456"})
    assert "already exists" in page.text
    assert Secret.objects.get(name="key").reveal() == "theirs-123456"


def test_a_servers_settings_are_scanned_for_credentials_before_the_lock(other, monkeypatch):
    in_transaction = track_transactions(monkeypatch, (typed_credentials, "prescan_settings"))
    other.patch("/servers/shop/", json={"description": "A shop."}).raise_for_status()
    assert in_transaction == {"prescan_settings": {False}}
