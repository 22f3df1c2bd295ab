"""Promise 3: a change and its event share one transaction, through every interface."""

import pytest
from django.db import DatabaseError

from audit.log import log_transaction
from audit.models import Event, Head
from mcpcenter.console.editing.effect_preview import CONFIRMED_FIELD
from mcpcenter.models import Grant, Role, User
from tests.promises.test_2_no_record_no_call import log_unwritable
from tests.support.center import apply_policy, list_events, make_browser, wait_for_event


def change_in_console(center):
    role = Role.objects.get(name="developer")
    forms = {
        f"{name}-{count}_FORMS": 0 for name in ("memberships", "grants", "approves") for count in ("TOTAL", "INITIAL")
    }
    make_browser("admin").post(
        f"/mcpcenter/role/{role.pk}/change/", {"description": "new", "revision": role.revision} | forms
    )


def change_by_api(center):
    make_browser("admin").patch("/api/v1/roles/developer/", {"description": "new"}, "application/json")


def change_by_file(center):
    grants = [{"server": "*", "up_to": "low"}]
    apply_policy({"roles": {"developer": {"description": "new", "members": ["dev"], "grants": grants}}})


INTERFACES = [
    (change_in_console, "console", "admin"),
    (change_by_api, "api", "admin"),
    (change_by_file, "command", None),
]


@pytest.mark.parametrize(("change", "interface", "actor"), INTERFACES)
def test_every_interface_records_who_changed_what_from_what_to_what(center, change, interface, actor):
    change(center)
    record = wait_for_event("role.changed")
    assert (record["door"], record.get("actor"), record["title"]) == (interface, actor, "developer")
    assert (record["before"], record["after"]) == ({"description": ""}, {"description": "new"})


@pytest.mark.parametrize("change", [interface[0] for interface in INTERFACES])
def test_a_change_that_cannot_be_recorded_does_not_happen(center, change):
    with log_unwritable(), pytest.raises(DatabaseError):
        change(center)
    assert Role.objects.get(name="developer").description == ""


def test_the_rows_of_an_inline_are_recorded(center):
    role = Role.objects.get(name="developer")
    grant = Grant.objects.get(role__name="developer")
    posted = {
        "memberships-TOTAL_FORMS": 1,
        "memberships-INITIAL_FORMS": 0,
        "approves-TOTAL_FORMS": 0,
        "approves-INITIAL_FORMS": 0,
        "grants-TOTAL_FORMS": 1,
        "grants-INITIAL_FORMS": 1,
        "memberships-0-member": User.objects.get(username="outsider").pk,
        "grants-0-id": grant.pk,
        "grants-0-server": "*",
        "grants-0-up_to": "low",
        "grants-0-DELETE": "on",
    }
    assert (
        make_browser("admin").post(f"/mcpcenter/role/{role.pk}/change/", posted | {CONFIRMED_FIELD: 1}).status_code
        == 302
    )
    assert wait_for_event("membership.added", actor="admin")["after"]["member"] == "outsider"
    assert wait_for_event("grant.deleted", actor="admin")["before"]["up_to"] == "low"


def test_what_a_deletion_takes_with_it_is_recorded(center):
    role = Role.objects.get(name="ops")
    assert (
        make_browser("admin")
        .post(f"/mcpcenter/role/{role.pk}/delete/", {"post": "yes", CONFIRMED_FIELD: 1})
        .status_code
        == 302
    )
    assert [len(list_events(f"{table}.deleted")) for table in ("role", "membership", "grant", "approver")] == [
        1,
        3,
        1,
        1,
    ]
    assert center.api("admin").delete("/users/owner/").status_code == 204
    assert wait_for_event("server.changed")["before"] == {"owner": "owner"}


def test_a_refused_change_leaves_no_event(center):
    before = Event.objects.count()
    server = {"slug": "bad", "url": "http://127.0.0.1:1/mcp", "headers": {"X-Token": "lifted-first", "a b": "c"}}
    assert make_browser("admin").post("/api/v1/servers/", server, "application/json").status_code == 400
    assert Event.objects.count() == before


def test_an_edit_of_an_outdated_row_is_refused(center):
    api = center.api("admin")
    revision = api.get("/roles/ops/").json()["revision"]
    assert api.patch("/roles/ops/", json={"description": "first", "revision": revision}).status_code == 200
    assert api.patch("/roles/ops/", json={"description": "second", "revision": revision}).status_code == 409


def test_a_change_whose_events_cannot_take_their_place_is_undone(database):
    @log_transaction()
    def change():
        apply_policy({"users": {"ann": {}}})
        Head.objects.update(seq=99)

    with pytest.raises(DatabaseError):
        change()
    assert not User.objects.exists()
