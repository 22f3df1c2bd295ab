"""A provider's account changes nothing about a member before their second factor has been passed."""

import pytest
from allauth.mfa.totp.internal.auth import TOTP, generate_totp_secret

from mcpcenter.actions.users import make_link, set_password
from mcpcenter.models import User
from mcpcenter.queries.actor import COMMAND
from tests.parts.center import apply_policy, browser_of
from tests.parts.second_factor import code_for

UNTOUCHED = {"linked": False, "password": True, "in_ops": False, "vouched": False}


def dev():
    return User.objects.get(username="dev")


def state_of_dev():
    return {
        "linked": dev().identities.exists(),
        "password": dev().has_usable_password(),
        "in_ops": dev().memberships.filter(role__name="ops").exists(),
        "vouched": dev().vouched_until is not None,
    }


@pytest.fixture
def key(center, provider):
    """Give dev a password and an authenticator, and return its key."""
    policy = provider.policy(link_by_email=True, groups={"sre": "ops"})
    apply_policy(policy | {"users": {"dev": {"email": "dev@example.com"}}})
    provider.know("u1", email="dev@example.com", email_verified=True, groups=["sre"])
    set_password(dev(), "a long pass phrase", by=COMMAND)
    key = generate_totp_secret()
    TOTP.activate(dev(), key)
    return key


@pytest.mark.parametrize("way", ["email", "link"])
def test_an_account_is_linked_only_after_the_code(provider, key, way):
    browser = browser_of(None)
    start = make_link(dev(), by=COMMAND) if way == "link" else "/accounts/provider/"
    provider.sign_in("u1", browser, start)
    assert state_of_dev() == UNTOUCHED
    assert "Incorrect" in browser.post("/accounts/totp/", {"code": "wrong"}).text
    assert state_of_dev() == UNTOUCHED

    browser.post("/accounts/totp/", {"code": code_for(key)})
    assert state_of_dev() == {"linked": True, "password": False, "in_ops": True, "vouched": True}
    assert browser.get("/account/").wsgi_request.user == dev()


def test_a_member_who_is_signed_in_has_passed_it_already(provider, key):
    provider.sign_in("u1", browser_of("dev"))
    assert dev().identities.exists()


def test_a_stop_that_comes_before_the_code_is_respected(provider, key):
    browser = browser_of(None)
    provider.sign_in("u1", browser, make_link(dev(), by=COMMAND))
    User.objects.filter(username="dev").update(stopped=True)
    page = browser.post("/accounts/totp/", {"code": code_for(key)}, follow=True)
    assert state_of_dev() == UNTOUCHED
    assert "stopped the account dev" in page.text and not page.wsgi_request.user.is_authenticated


def test_a_second_account_at_one_provider_is_told_the_remedy_which_works(center, provider):
    apply_policy(provider.policy())
    provider.sign_in("u1", browser_of("dev"))
    link = make_link(dev(), by=COMMAND)
    assert "Unlink from sign-in providers" in provider.sign_in("u2", browser_of(None), link).text
    browser_of("admin").post(f"/mcpcenter/user/{dev().pk}/unlink/")
    assert provider.sign_in("u2", browser_of(None), link).wsgi_request.user == dev()
