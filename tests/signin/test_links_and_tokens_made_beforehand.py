"""What an administrator made beforehand gives them no way around their own stop, demotion or departure."""

import pytest

from mcpcenter.actions import edits
from mcpcenter.actions.operations.setup_and_upgrade import prepare_installation
from mcpcenter.actions.people import client_sign_in, sign_in_links, tokens
from mcpcenter.models import PendingUpgrade, SignInLink, Token, User
from mcpcenter.models.tokens import hash_token
from mcpcenter.models.users import TokenMaker
from mcpcenter.queries.auth.actor import COMMAND_ACTOR, Actor, Interface
from tests.signin.test_oauth import OAuthFlow
from tests.support.center import apply_policy, make_browser

PASSWORD = {"password": "a long pass phrase", "again": "a long pass phrase"}
PEOPLE = {"maker": {"admin": True}, "other": {"admin": True}, "dev": {}, "bot": {"kind": "service", "admin": True}}
LOSSES = {"stopped": {"stopped": True}, "demoted": {"is_admin": False}, "deactivated": {"is_active": False}}


@pytest.fixture(autouse=True)
def people(database):
    apply_policy({"users": PEOPLE})


def get_user(name):
    return User.objects.get(username=name)


def update_user(name, **fields):
    row = get_user(name)
    for field, value in fields.items():
        setattr(row, field, value)
    edits.save(row, by=COMMAND_ACTOR)


def lose_powers(name, how):
    if how == "deleted":
        edits.delete(get_user(name), by=COMMAND_ACTOR)
    else:
        update_user(name, **LOSSES[how])


def make_link_for(name, maker="maker"):
    return sign_in_links.create_sign_in_link(
        get_user(name), by=Actor(Interface.CONSOLE, get_user(maker)) if maker else COMMAND_ACTOR
    )


def can_sign_in_with(link):
    return make_browser(None).post(link, PASSWORD).wsgi_request.user.is_authenticated


def issue_bot_token():
    return tokens.issue_token(Token(member=get_user("bot"), kind="api"), by=Actor(Interface.CONSOLE, get_user("maker")))


def call_api(token, method, path, body=None):
    headers = {"Authorization": f"Bearer {token}"}
    return getattr(make_browser(None), method)(f"/api/v1{path}", body or {}, "application/json", headers=headers)


@pytest.mark.parametrize("how", [*LOSSES, "deleted"])
def test_a_link_does_not_outlast_its_makers_powers(how):
    link = make_link_for("other")
    by_command = make_link_for("dev", maker=None)
    lose_powers("maker", how)
    assert not can_sign_in_with(link)
    assert not get_user("other").has_usable_password()
    assert can_sign_in_with(by_command)


@pytest.mark.parametrize(
    ("stopped", "message"), [("maker", "Ask an administrator"), ("dev", "stopped the account dev")]
)
def test_a_link_says_why_it_waits_for_a_stop_to_be_lifted(stopped, message):
    link = make_link_for("dev")
    update_user(stopped, stopped=True)
    refused = make_browser(None).post(link, PASSWORD)
    assert not get_user("dev").has_usable_password()
    assert refused.status_code == 403 and message in refused.text
    update_user(stopped, stopped=False)
    assert can_sign_in_with(link)


def test_the_first_link_does_not_set_a_stopped_administrators_password():
    update_user("maker", stopped=True)
    refused = make_browser(None).post(
        sign_in_links.create_sign_in_link(None, by=COMMAND_ACTOR), PASSWORD | {"username": "maker"}
    )
    assert not get_user("maker").has_usable_password()
    assert "stopped the account maker" in refused.text


def test_a_services_token_and_all_that_it_made_wait_while_its_maker_is_stopped(center):
    token = issue_bot_token()
    second = call_api(token, "post", "/tokens/", {"kind": "api"}).json()["token"]
    link = call_api(second, "post", "/users/other/link/").json()["link"]
    assert call_api(token, "patch", "/users/maker/", {"stopped": True}).status_code == 200
    for bot_token in (token, second):
        refused = call_api(bot_token, "patch", "/users/maker/", {"stopped": False})
        assert refused.status_code == 403 and "made by maker, who is stopped" in refused.text
        assert call_api(bot_token, "post", "/roles/", {"name": "new"}).status_code == 403
        assert center.http(bot_token).get("/api/v1/users/").status_code == 403
    assert not can_sign_in_with(link)
    assert center.api("bot").patch("/users/maker/", json={"stopped": False}).status_code == 200
    assert call_api(second, "post", "/roles/", {"name": "new"}).status_code == 201


def test_deleting_a_stopped_maker_revokes_the_token(center):
    token = issue_bot_token()
    lose_powers("maker", "stopped")
    lose_powers("maker", "deleted")
    assert call_api(token, "get", "/users/").status_code == 401


@pytest.mark.parametrize("how", ["demoted", "deactivated", "deleted"])
def test_a_services_token_outlasts_its_maker_but_lets_no_administrator_in(center, how):
    first = issue_bot_token()
    lose_powers("maker", how)
    token = call_api(first, "post", "/tokens/", {"kind": "api"}).json()["token"]
    refused = [
        ("post", "/users/", {"username": "puppet", "is_admin": True}),
        ("patch", "/users/dev/", {"is_admin": True}),
        ("post", "/users/other/link/", None),
    ]
    if how != "deleted":
        refused.append(("patch", "/users/maker/", {"is_admin": True, "is_active": True}))
    for request in refused:
        answer = call_api(token, *request)
        assert answer.status_code == 403 and "no longer an administrator" in answer.text, request

    assert call_api(token, "patch", "/users/other/", {"name": "Other"}).status_code == 200
    assert call_api(token, "post", "/users/", {"username": "newcomer"}).status_code == 201
    assert can_sign_in_with(call_api(token, "post", "/users/newcomer/link/").json()["link"])
    link = call_api(token, "post", "/users/newcomer/link/").json()["link"]
    update_user("newcomer", is_admin=True)
    assert not can_sign_in_with(link)


def test_revoking_a_token_ends_the_links_that_it_made(center):
    link = center.api("maker").post("/users/other/link/").json()["link"]
    tokens.revoke_token(get_user("maker").tokens.get(), by=COMMAND_ACTOR)
    assert not can_sign_in_with(link)


def test_the_upgrade_reads_the_makers_from_the_log(center):
    apply_policy({"users": {"leaver": {"admin": True}}})
    token = call_api(issue_bot_token(), "post", "/tokens/", {"kind": "api"}).json()["token"]
    links = [make_link_for("other"), make_link_for("ops1", maker="leaver"), make_link_for("dev", maker=None)]
    SignInLink.objects.update(made_by=None)
    TokenMaker.objects.all().delete()
    lose_powers("leaver", "deleted")
    lose_powers("maker", "stopped")
    PendingUpgrade.objects.create(name="note_makers")
    prepare_installation()
    assert call_api(token, "patch", "/users/maker/", {"stopped": False}).status_code == 403
    assert [can_sign_in_with(link) for link in links] == [False, False, True]


def test_codes_from_before_a_stop_are_not_exchanged_during_it(center):
    flow = OAuthFlow(center)
    oauth_code = flow.code()
    client_code = client_sign_in.create_sign_in_code(
        hash_token("verifier"), "laptop", by=Actor(Interface.CONSOLE, get_user("dev"))
    )
    update_user("dev", stopped=True)
    assert flow.redeem(oauth_code) == {"error": "invalid_grant"}
    refused = center.http().post("/api/v1/client/login/", json={"code": client_code, "verifier": "verifier"})
    assert refused.status_code == 403 and "stopped the account dev" in refused.text
    assert not get_user("dev").tokens.exists()
