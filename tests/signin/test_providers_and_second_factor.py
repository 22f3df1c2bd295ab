"""A provider's account changes nothing about a member before their second factor has been passed."""

import pytest
from allauth.mfa.totp.internal.auth import TOTP, generate_totp_secret

from mcpcenter.actions.people.sign_in_links import create_sign_in_link
from mcpcenter.actions.people.users import set_password
from mcpcenter.models import User
from mcpcenter.queries.auth.actor import COMMAND_ACTOR
from tests.support.center import apply_policy, make_browser
from tests.support.totp import make_totp_code

UNTOUCHED = {"linked": False, "password": True, "in_ops": False, "vouched": False}


def get_dev():
    return User.objects.get(username="dev")


def read_dev_state():
    return {
        "linked": get_dev().identities.exists(),
        "password": get_dev().has_usable_password(),
        "in_ops": get_dev().memberships.filter(role__name="ops").exists(),
        "vouched": get_dev().vouched_until is not None,
    }


@pytest.fixture
def key(center, provider):
    """Give dev a password and an authenticator, and return its key."""
    policy = provider.policy(link_by_email=True, groups={"sre": "ops"})
    apply_policy(policy | {"users": {"dev": {"email": "dev@example.com"}}})
    provider.set_claims("u1", email="dev@example.com", email_verified=True, groups=["sre"])
    set_password(get_dev(), "a long pass phrase", by=COMMAND_ACTOR)
    key = generate_totp_secret()
    TOTP.activate(get_dev(), key)
    return key


@pytest.mark.parametrize("way", ["email", "link"])
def test_an_account_is_linked_only_after_the_code(provider, key, way):
    browser = make_browser(None)
    start = create_sign_in_link(get_dev(), by=COMMAND_ACTOR) if way == "link" else "/accounts/provider/"
    provider.sign_in("u1", browser, start)
    assert read_dev_state() == UNTOUCHED
    assert "Incorrect" in browser.post("/accounts/totp/", {"code": "wrong"}).text
    assert read_dev_state() == UNTOUCHED

    browser.post("/accounts/totp/", {"code": make_totp_code(key)})
    assert read_dev_state() == {"linked": True, "password": False, "in_ops": True, "vouched": True}
    assert browser.get("/account/").wsgi_request.user == get_dev()


def test_a_member_who_is_signed_in_has_passed_it_already(provider, key):
    provider.sign_in("u1", make_browser("dev"))
    assert get_dev().identities.exists()


def test_a_stop_that_comes_before_the_code_is_respected(provider, key):
    browser = make_browser(None)
    provider.sign_in("u1", browser, create_sign_in_link(get_dev(), by=COMMAND_ACTOR))
    User.objects.filter(username="dev").update(stopped=True)
    page = browser.post("/accounts/totp/", {"code": make_totp_code(key)}, follow=True)
    assert read_dev_state() == UNTOUCHED
    assert "stopped the account dev" in page.text and not page.wsgi_request.user.is_authenticated


def test_a_second_account_at_one_provider_is_told_the_remedy_which_works(center, provider):
    apply_policy(provider.policy())
    provider.sign_in("u1", make_browser("dev"))
    link = create_sign_in_link(get_dev(), by=COMMAND_ACTOR)
    assert "Unlink from sign-in providers" in provider.sign_in("u2", make_browser(None), link).text
    make_browser("admin").post(f"/mcpcenter/user/{get_dev().pk}/unlink/")
    assert provider.sign_in("u2", make_browser(None), link).wsgi_request.user == get_dev()
