"""What an administrator made beforehand gives them no way around their own stop, demotion or departure."""

import pytest

from mcpcenter.actions import edits
from mcpcenter.actions.operations.installation import prepare_installation
from mcpcenter.actions.people import tokens, users
from mcpcenter.actions.servers import local_servers
from mcpcenter.models import PendingUpgrade, SignInLink, Token, User
from mcpcenter.models.tokens import hash_token
from mcpcenter.models.users import TokenMaker
from mcpcenter.queries.auth.actor import COMMAND_ACTOR, Actor, Interface
from tests.signin.test_oauth import Flow
from tests.support.center import apply_policy, make_browser

PASSWORD = {"password": "a long pass phrase", "again": "a long pass phrase"}
PEOPLE = {"maker": {"admin": True}, "other": {"admin": True}, "dev": {}, "bot": {"kind": "service", "admin": True}}
LOSSES = {"stopped": {"stopped": True}, "demoted": {"is_admin": False}, "deactivated": {"is_active": False}}


@pytest.fixture(autouse=True)
def people(database):
    apply_policy({"users": PEOPLE})


def user(name):
    return User.objects.get(username=name)


def change(name, **fields):
    row = user(name)
    for field, value in fields.items():
        setattr(row, field, value)
    edits.save(row, by=COMMAND_ACTOR)


def lose_powers(name, how):
    if how == "deleted":
        edits.delete(user(name), by=COMMAND_ACTOR)
    else:
        change(name, **LOSSES[how])


def link_for(name, maker="maker"):
    return users.create_sign_in_link(user(name), by=Actor(Interface.CONSOLE, user(maker)) if maker else COMMAND_ACTOR)


def lets_in(link):
    return make_browser(None).post(link, PASSWORD).wsgi_request.user.is_authenticated


def token_for_bot():
    return tokens.issue_token(Token(member=user("bot"), kind="api"), by=Actor(Interface.CONSOLE, user("maker")))


def send(token, method, path, body=None):
    headers = {"Authorization": f"Bearer {token}"}
    return getattr(make_browser(None), method)(f"/api/v1{path}", body or {}, "application/json", headers=headers)


@pytest.mark.parametrize("how", [*LOSSES, "deleted"])
def test_a_link_does_not_outlast_its_makers_powers(how):
    link, by_command = link_for("other"), link_for("dev", maker=None)
    lose_powers("maker", how)
    assert not lets_in(link)
    assert not user("other").has_usable_password()
    assert lets_in(by_command)


@pytest.mark.parametrize(("stopped", "told"), [("maker", "Ask an administrator"), ("dev", "stopped the account dev")])
def test_a_link_says_why_it_waits_for_a_stop_to_be_lifted(stopped, told):
    link = link_for("dev")
    change(stopped, stopped=True)
    refused = make_browser(None).post(link, PASSWORD)
    assert not user("dev").has_usable_password()
    assert refused.status_code == 403 and told in refused.text
    change(stopped, stopped=False)
    assert lets_in(link)


def test_the_first_link_does_not_set_a_stopped_administrators_password():
    change("maker", stopped=True)
    refused = make_browser(None).post(
        users.create_sign_in_link(None, by=COMMAND_ACTOR), PASSWORD | {"username": "maker"}
    )
    assert not user("maker").has_usable_password()
    assert "stopped the account maker" in refused.text


def test_a_services_token_and_all_that_it_made_wait_while_its_maker_is_stopped(center):
    token = token_for_bot()
    second = send(token, "post", "/tokens/", {"kind": "api"}).json()["token"]
    link = send(second, "post", "/users/other/link/").json()["link"]
    assert send(token, "patch", "/users/maker/", {"stopped": True}).status_code == 200
    for each in (token, second):
        refused = send(each, "patch", "/users/maker/", {"stopped": False})
        assert refused.status_code == 403 and "made by maker, who is stopped" in refused.text
        assert send(each, "post", "/roles/", {"name": "new"}).status_code == 403
        assert center.http(each).get("/api/v1/users/").status_code == 403
    assert not lets_in(link)
    assert center.api("bot").patch("/users/maker/", json={"stopped": False}).status_code == 200
    assert send(second, "post", "/roles/", {"name": "new"}).status_code == 201


def test_deleting_a_stopped_maker_revokes_the_token(center):
    token = token_for_bot()
    lose_powers("maker", "stopped")
    lose_powers("maker", "deleted")
    assert send(token, "get", "/users/").status_code == 401


@pytest.mark.parametrize("how", ["demoted", "deactivated", "deleted"])
def test_a_services_token_outlasts_its_maker_but_lets_no_administrator_in(center, how):
    first = token_for_bot()
    lose_powers("maker", how)
    token = send(first, "post", "/tokens/", {"kind": "api"}).json()["token"]
    refused = [
        ("post", "/users/", {"username": "puppet", "is_admin": True}),
        ("patch", "/users/dev/", {"is_admin": True}),
        ("post", "/users/other/link/", None),
    ]
    if how != "deleted":
        refused.append(("patch", "/users/maker/", {"is_admin": True, "is_active": True}))
    for request in refused:
        answer = send(token, *request)
        assert answer.status_code == 403 and "no longer an administrator" in answer.text, request

    assert send(token, "patch", "/users/other/", {"name": "Other"}).status_code == 200
    assert send(token, "post", "/users/", {"username": "newcomer"}).status_code == 201
    assert lets_in(send(token, "post", "/users/newcomer/link/").json()["link"])
    link = send(token, "post", "/users/newcomer/link/").json()["link"]
    change("newcomer", is_admin=True)
    assert not lets_in(link)


def test_revoking_a_token_ends_the_links_that_it_made(center):
    link = center.api("maker").post("/users/other/link/").json()["link"]
    tokens.revoke_token(user("maker").tokens.get(), by=COMMAND_ACTOR)
    assert not lets_in(link)


def test_the_upgrade_reads_the_makers_from_the_log(center):
    apply_policy({"users": {"leaver": {"admin": True}}})
    token = send(token_for_bot(), "post", "/tokens/", {"kind": "api"}).json()["token"]
    links = [link_for("other"), link_for("ops1", maker="leaver"), link_for("dev", maker=None)]
    SignInLink.objects.update(made_by=None)
    TokenMaker.objects.all().delete()
    lose_powers("leaver", "deleted")
    lose_powers("maker", "stopped")
    PendingUpgrade.objects.create(name="note_makers")
    prepare_installation()
    assert send(token, "patch", "/users/maker/", {"stopped": False}).status_code == 403
    assert [lets_in(link) for link in links] == [False, False, True]


def test_codes_from_before_a_stop_are_not_exchanged_during_it(center):
    flow = Flow(center)
    oauth_code = flow.code()
    client_code = local_servers.create_sign_in_code(
        hash_token("verifier"), "laptop", by=Actor(Interface.CONSOLE, user("dev"))
    )
    change("dev", stopped=True)
    assert flow.redeem(oauth_code) == {"error": "invalid_grant"}
    refused = center.http().post("/api/v1/client/login/", json={"code": client_code, "verifier": "verifier"})
    assert refused.status_code == 403 and "stopped the account dev" in refused.text
    assert not user("dev").tokens.exists()
