"""The upgrade finds stored secrets in the calls which the first release recorded."""

from base64 import b64encode

import pytest

from audit.log import Entry, log_transaction
from audit.models import Event
from mcpcenter.actions import edits
from mcpcenter.actions.credentials.secrets import store_member_credential, store_secret
from mcpcenter.actions.operations.setup_and_upgrade import prepare_installation
from mcpcenter.models import Health, PendingUpgrade, Server, User
from mcpcenter.policy.masks.masker import generate_token
from mcpcenter.queries.auth.actor import COMMAND_ACTOR, Actor, Interface
from tests.actions.upgrades.test_move_credentials import list_exposures, save_as_released
from tests.support.center import apply_policy, make_browser

PASSWORD = "old@Password-of-bob-42"
BASIC = b64encode(f"bob:{PASSWORD}".encode()).decode()


@pytest.fixture
def users(database):
    apply_policy({"users": {"admin": {"admin": True}, "dev": {}, "other": {}}})


def record_call(**fields):
    """Record a call as it is, which is what the release did with the forms that its masks missed."""
    call = {"server": "shop", "tool": "echo", "name": "shop_echo", "outcome": "ok", "arguments": {}}
    with log_transaction() as log:
        log.append(Entry("call.finished", call | fields))
    return Event.objects.latest("seq").seq


def upgrade():
    for name in ("move_credentials", "note_logged_secrets"):
        PendingUpgrade.objects.create(name=name)
    prepare_installation()


def read_call_pages(seq):
    """Return the text of every page and export that shows the call."""
    pages = [f"/api/v1/{name}" for name in ("events/", "calls/", "calls/export/csv/", "calls/export/jsonl/")]
    replies = [make_browser("admin").get(page) for page in (*pages, "/", f"/mcpcenter/call/{seq}/change/")]
    assert {reply.status_code for reply in replies} == {200}
    return "".join(reply.getvalue().decode() for reply in replies)


@pytest.mark.parametrize(
    "fields",
    [{"summary": f"Basic {BASIC}!"}, {"arguments": {"header": BASIC}}, {"summary": f"cut short at {BASIC[:24]}"}],
    ids=["summary", "arguments", "cut"],
)
def test_an_echoed_secret_is_listed_and_stays_masked_after_rotation(users, fields):
    store_secret("shop-password", PASSWORD.replace("@", "%40"), by=COMMAND_ACTOR)
    store_secret("unseen", "never-Echoed-42", by=COMMAND_ACTOR)
    server = save_as_released("shop", url="https://bob:${secret:shop-password}@shop.example.com/mcp")
    Health.objects.create(server=server, detail=f"refused {BASIC}")
    seq = record_call(**fields)
    record_call(summary=generate_token())
    upgrade()
    upgrade()
    [line] = list_exposures().splitlines()
    assert "url.password of shop" in line and "shop-password" in line
    store_secret("shop-password", "new-Value-43", by=COMMAND_ACTOR)
    assert "No credential" in list_exposures()
    assert BASIC[:24] in Event.objects.get(seq=seq).body
    assert BASIC[:24] not in read_call_pages(seq) + Health.objects.get().detail


def test_a_secret_that_no_server_uses_is_listed_by_its_name(users):
    for number in range(5):
        store_secret(f"key-{number}", f"{number}-{PASSWORD}-{number}", by=COMMAND_ACTOR)
    for number in (1, 4):
        record_call(summary=b64encode(f"KEY={number}-{PASSWORD}-{number}".encode()).decode() + ".")
    upgrade()
    assert [line.split()[3] for line in list_exposures().splitlines()] == ["key-1", "key-4"]


def test_a_members_own_value_is_listed_until_that_member_replaces_it(users):
    server = {"command": ["none"], "env": {"TOKEN": "${secret:mine}"}, "local": True}
    role = {"members": ["dev", "other"], "grants": [{"server": "shop", "up_to": "low"}]}
    apply_policy({"servers": {"shop": server}, "roles": {"all": role}})
    dev, other = (Actor(Interface.CONSOLE, User.objects.get(username=name)) for name in ("dev", "other"))
    store_member_credential("mine", PASSWORD, by=dev)
    seq = record_call(summary=BASIC)
    upgrade()
    store_secret("mine", "shared-Value-43", by=COMMAND_ACTOR)
    store_member_credential("mine", "others-Value-43", by=other)
    assert "dev's own value for mine" in list_exposures()
    store_member_credential("mine", "new-Value-43", by=dev)
    assert "No credential" in list_exposures() and BASIC not in read_call_pages(seq)


def test_a_value_that_was_replaced_before_the_upgrade_still_needs_revoking(database):
    for value in ("older-Value-41", "old-Value-42"):
        save_as_released("shop", url="https://shop.example.com/mcp", headers={"X-Api-Key-V2": value})
    upgrade()
    edits.save(Server.objects.get(), by=COMMAND_ACTOR)
    assert len(list_exposures().splitlines()) == 2
    store_secret("shop-x-api-key-v2", "new-Value-43", by=COMMAND_ACTOR)
    [line] = list_exposures().splitlines()
    assert line.endswith("Revoke it, then dismiss this.")
