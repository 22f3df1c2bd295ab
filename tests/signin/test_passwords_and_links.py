"""People sign in by a one-time link and then by password, and each attempt is recorded."""

import re

import pytest
from allauth.mfa.models import Authenticator
from django.core.exceptions import ValidationError
from django.core.management import call_command
from django.utils.timezone import now

from mcpcenter.actions.credentials import key_rotation
from mcpcenter.actions.people.sign_in_links import create_sign_in_link
from mcpcenter.actions.people.tokens import issue_token
from mcpcenter.actions.people.users import set_password
from mcpcenter.models import SignInLink, Token, User
from mcpcenter.queries.auth.actor import COMMAND_ACTOR
from tests.support.center import apply_policy, make_browser, wait_for_event
from tests.support.totp import make_totp_code

pytestmark = pytest.mark.usefixtures("database")
LINK_FORM = {"username": "boss", "password": "a long pass phrase", "again": "a long pass phrase"}


def test_the_first_link_creates_the_administrator_once():
    link = create_sign_in_link(None, by=COMMAND_ACTOR)
    browser = make_browser(None)
    assert browser.get(link).status_code == 200
    assert "too short" in browser.post(link, LINK_FORM | {"password": "abc", "again": "abc"}).text
    assert browser.post(link, LINK_FORM, follow=True).request["PATH_INFO"] == "/"
    assert User.objects.get().is_admin
    assert make_browser(None).post(link, LINK_FORM | {"username": "second"}).status_code == 404


def test_the_first_link_cannot_take_over_an_ordinary_user():
    apply_policy({"users": {"boss": {}}})
    assert "already" in make_browser(None).post(create_sign_in_link(None, by=COMMAND_ACTOR), LINK_FORM).text
    assert not User.objects.get().has_usable_password()


def test_a_link_expires_and_a_new_one_replaces_it():
    apply_policy({"users": {"dev": {}}})
    old, new = (create_sign_in_link(User.objects.get(), by=COMMAND_ACTOR) for _ in range(2))
    assert [make_browser(None).get(link).status_code for link in (old, new)] == [404, 200]
    SignInLink.objects.update(expires_at=now())
    assert make_browser(None).get(new).status_code == 404


def test_signing_in_and_out_and_failing_to_are_recorded():
    apply_policy({"users": {"张三": {}}})
    make_browser(None).post(create_sign_in_link(User.objects.get(), by=COMMAND_ACTOR), LINK_FORM)
    browser = make_browser(None)
    assert browser.post("/accounts/login/", {"login": "张三", "password": "wrong"}).status_code == 200
    assert browser.post("/accounts/login/", {"login": "张三", "password": LINK_FORM["password"]}).status_code == 302
    browser.post("/logout/", follow=True)
    assert browser.get("/").status_code == 302
    for kind in ("password_set", "sign_in_failed", "signed_in", "signed_out"):
        assert wait_for_event(f"user.{kind}")["title"] == "张三"


def sign_in(name, password=LINK_FORM["password"], browser=None):
    return (browser or make_browser(None)).post("/accounts/login/", {"login": name, "password": password}, follow=True)


def test_failed_sign_ins_are_throttled():
    apply_policy({"users": {"dev": {}}})
    set_password(User.objects.get(), LINK_FORM["password"], by=COMMAND_ACTOR)
    for _ in range(5):
        assert "not correct" in sign_in("dev", "wrong").text
    assert "Too many failed" in sign_in("dev").text


def test_a_second_factor_guards_the_password_and_the_link_until_it_is_removed():
    apply_policy({"users": {"dev": {}}})
    dev = User.objects.get()
    browser = make_browser(None)
    set_password(dev, LINK_FORM["password"], by=COMMAND_ACTOR)
    sign_in("dev", browser=browser)
    browser.post(browser.get("/accounts/totp/activate/")["Location"], LINK_FORM)
    key = re.search(r'id="key">(\w+)', browser.get("/accounts/totp/activate/").text)[1]
    assert browser.post("/accounts/totp/activate/", {"code": make_totp_code(key)})["Location"] == "/account/"
    assert wait_for_event("user.totp_added") and key not in repr(list(Authenticator.objects.values()))
    key_rotation.rotate_keys(by=COMMAND_ACTOR)

    browser = make_browser(None)
    assert sign_in("dev", browser=browser).request["PATH_INFO"] == "/accounts/totp/"
    assert "Incorrect" in browser.post("/accounts/totp/", {"code": "000"}).text and wait_for_event(
        "user.sign_in_failed"
    )
    next_code = make_totp_code(key, later=1)
    assert browser.post("/accounts/totp/", {"code": next_code}, follow=True).request["PATH_INFO"] == "/"
    assert (
        make_browser(None).post(create_sign_in_link(dev, by=COMMAND_ACTOR), LINK_FORM)["Location"] == "/accounts/totp/"
    )
    call_command("link", "dev", "--without-totp")
    assert sign_in("dev").request["PATH_INFO"] == "/" and wait_for_event("user.totp_removed")


def test_a_service_account_has_an_owner_who_can_revoke_its_tokens_and_it_cannot_sign_in():
    apply_policy({"users": {"bot": {"kind": "service", "owner": "dev"}, "dev": {}, "admin": {"admin": True}}})
    bot = User.objects.get(username="bot")
    with pytest.raises(ValidationError):
        create_sign_in_link(bot, by=COMMAND_ACTOR)
    token = Token(member=bot)
    issue_token(token, by=COMMAND_ACTOR)
    assert make_browser("dev").post(f"/api/v1/tokens/{token.pk}/revoke/").json()["state"] == "revoked"
    apply_policy({"users": {"dev": {"active": False}}})
    assert str(User.objects.get(username="bot").owner) == "admin"


def test_an_https_address_passes_the_deployment_check_and_names_itself_behind_any_proxy(installed):
    installed.env["MCPCENTER_PUBLIC_URL"] = "https://mcp.example.com"
    assert "no issues" in installed.output("check", "--deploy", "--fail-level", "WARNING")
    installed.serve()
    reply = installed.http().get("/.well-known/oauth-authorization-server")
    assert reply.json()["token_endpoint"] == "https://mcp.example.com/oauth/token/"
    assert "default-src 'self'" in reply.headers["Content-Security-Policy"]
    assert "max-age" in reply.headers["Strict-Transport-Security"]
    insecure = installed.http().get("/", headers={"X-Forwarded-Proto": "http"})
    assert insecure.headers["Location"] == "https://mcp.example.com/"
