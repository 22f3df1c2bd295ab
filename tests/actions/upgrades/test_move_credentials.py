"""The upgrade moves the credentials which the first release left in plain text."""

import json
from io import StringIO

import pytest
from django.core.management import call_command

from audit.log import log_transaction
from audit.models import Event
from mcpcenter.actions import edits
from mcpcenter.actions.change_events import record_change
from mcpcenter.actions.credentials.secrets import store_member_credential, store_secret
from mcpcenter.actions.operations.setup_and_upgrade import prepare_installation
from mcpcenter.models import Health, PendingUpgrade, Secret, Server, User
from mcpcenter.policyfile.export import export_policy
from mcpcenter.policyfile.yaml_nodes import PolicyError
from mcpcenter.queries.auth.actor import COMMAND_ACTOR, Actor, Interface
from tests.support.center import apply_policy, make_browser
from tests.support.hosts import get_text, get_ticket
from tests.support.released_samples import unpack_released_sample

OLD = "old-Value-42"
DB = {"command": ["none"], "env": {"DB": f"Server=db;Password={OLD};"}}


def save_as_released(slug, **fields):
    """Store and record the settings as they are, which is what the release did with those that it did not know."""
    with log_transaction():
        server = Server.objects.filter(slug=slug).first() or Server(slug=slug)
        before = server.get_recorded_state() if server.pk else None
        vars(server).update(fields)
        server.transport = server.default_transport
        server.save()
        record_change("changed" if before else "added", server, before, server.get_recorded_state(), by=COMMAND_ACTOR)
    return server


def upgrade():
    PendingUpgrade.objects.create(name="move_credentials")
    prepare_installation()


def list_exposures(*options):
    output = StringIO()
    call_command("exposures", *options, stdout=output)
    return output.getvalue()


def test_a_released_database_is_upgraded_at_the_next_command(installed):
    with unpack_released_sample(installed) as database:
        database.execute("UPDATE mcpcenter_server SET headers = ?", [json.dumps({"X-Api-Key-V2": OLD})])
    first = installed.run("export")
    assert OLD not in first.stdout + first.stderr and "${secret:shop-x-api-key-v2}" in first.stdout
    assert "headers.X-Api-Key-V2 of shop was in plain text" in installed.output("exposures")


def test_it_is_recorded_once_and_rewrites_no_event(database, caplog):
    Health.objects.create(server=save_as_released("db", **DB), detail=f"bad password {OLD}")
    old_events = list(Event.objects.order_by("seq").values_list("body", "hash"))
    upgrade()
    events = list(Event.objects.order_by("seq").values_list("body", "hash"))
    assert events[: len(old_events)] == old_events
    added = repr(events[len(old_events) :])
    assert "server.changed" in added and OLD not in added + export_policy() + Health.objects.get().detail
    assert Secret.reveal_matching() == {"db-password": OLD}
    assert "env.DB.Password of db was in plain text" in caplog.text
    upgrade()
    assert Event.objects.count() == len(events)
    assert apply_policy({"servers": {"db": DB}}).changes == []


def test_only_what_was_exposed_is_listed(database):
    save_as_released("db", command=["sh", "-c", f"none --token {OLD}"], env={"DB": "host=db password=abc"})
    upgrade()
    assert [line.split()[1] for line in list_exposures().splitlines()] == ["command.-c.--token", "env.DB.password"]


def test_a_pending_approval_still_runs_and_a_personal_server_keeps_its_shared_value(center, shop):
    store_secret("own", "unused", by=COMMAND_ACTOR)
    save_as_released("shop", auth="personal", headers={"X-Own": "${secret:own}", "X-Api-Key-V2": OLD})
    store_member_credential("own", "ops1s-own", by=Actor(Interface.CONSOLE, User.objects.get(username="ops1")))
    host = center.host("ops1")
    ticket = get_ticket(host.call("shop_refund", order="1", amount=1))
    upgrade()
    center.approve(ticket, "ops2")
    assert get_text(host.resume(ticket)) == "refund done"
    assert (shop.headers[-1]["x-api-key-v2"], shop.headers[-1]["x-own"]) == (OLD, "ops1s-own")
    assert OLD not in host.text("shop_echo", text=OLD) + export_policy()


def test_a_local_servers_credential_is_no_longer_handed_to_members(center):
    save_as_released("db", local=True, **DB)
    upgrade()
    assert Server.objects.get(slug="db").personal_secret_names == {"db-password"}
    assert (
        "on members' machines" in list_exposures() and "Each member stores their own: db-password." in list_exposures()
    )


def test_a_credential_that_cannot_be_moved_stays_and_is_listed(database):
    url = "https://a.example.com/mcp?v=Zq8vN2kLx7RtB4mWc9HdY3sFp6GjA1uE"
    save_as_released("tickets", url=url, auth="oauth")
    upgrade()
    server = Server.objects.get()
    edits.save(server, by=COMMAND_ACTOR)
    assert server.url == url and "url.v of tickets" in list_exposures()


def test_the_notice_lasts_until_the_secret_has_another_value_and_the_old_file_cannot_undo_that(database):
    save_as_released("db", **DB)
    upgrade()
    store_secret("db-password", OLD, by=COMMAND_ACTOR)
    assert "env.DB.Password of db" in list_exposures()
    store_secret("db-password", "new-Value-43", by=COMMAND_ACTOR)
    assert "No credential" in list_exposures()
    with pytest.raises(PolicyError, match=r"was exposed and has been replaced. Write \$\{secret:db-password\|ado\}"):
        apply_policy({"servers": {"db": DB}})


def test_typing_another_value_ends_the_notice(database):
    save_as_released("db", **DB)
    upgrade()
    apply_policy({"servers": {"db": DB | {"env": {"DB": "Server=db;Password=new-Value-43;"}}}})
    assert "No credential" in list_exposures()


def test_a_deleted_servers_credential_is_listed_until_an_administrator_dismisses_it(database):
    apply_policy({"users": {"admin": {"admin": True}, "auditor": {"auditor": True}}})
    edits.delete(save_as_released("db", **DB), by=COMMAND_ACTOR)
    upgrade()
    page = make_browser("admin").get("/mcpcenter/secret/").text
    assert page.count("env.DB.Password of db") == 1 and OLD not in page
    dismiss = f"/mcpcenter/secret/exposed/{list_exposures().partition(':')[0]}/dismiss/"
    assert make_browser("auditor").post(dismiss).status_code == 403
    for _twice in range(2):
        assert make_browser("admin").post(dismiss).status_code == 302
    assert "No credential" in list_exposures() and Event.objects.filter(kind="exposure.dismissed").count() == 1


def test_a_setting_that_is_later_called_a_secret_needs_rotating_too(database):
    apply_policy({"servers": {"vault": {"command": ["none"], "env": {"WORD": "sesame"}}}})
    server = Server.objects.get()
    last = Event.objects.latest("seq").seq
    server.treat_as = {"env.WORD": "secret"}
    edits.save(server, by=COMMAND_ACTOR)
    assert "env.WORD of vault" in list_exposures()
    assert not Event.objects.filter(seq__gt=last, body__contains="sesame").exists()
