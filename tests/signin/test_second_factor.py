"""An authenticator's code works once, also the one that activated it."""

import re

import pytest

from mcpcenter.actions.people.users import set_password
from mcpcenter.models import User
from mcpcenter.queries.auth.actor import COMMAND_ACTOR
from tests.support.center import apply_policy, make_browser
from tests.support.totp import make_totp_code

SIGN_IN = {"login": "dev", "password": "a long pass phrase"}


@pytest.mark.parametrize("page", ["/accounts/totp/", "/accounts/totp/confirm/"])
def test_the_code_that_activated_an_authenticator_does_not_work_again(database, page):
    apply_policy({"users": {"dev": {}}})
    set_password(User.objects.get(), SIGN_IN["password"], by=COMMAND_ACTOR)
    browser = make_browser(None)
    browser.post("/accounts/login/", SIGN_IN)
    browser.post(browser.get("/accounts/totp/activate/")["Location"], SIGN_IN)
    key = re.search(r'id="key">(\w+)', browser.get("/accounts/totp/activate/").text)[1]
    code = make_totp_code(key)
    assert browser.post("/accounts/totp/activate/", {"code": code})["Location"] == "/account/"

    if page == "/accounts/totp/":
        browser = make_browser(None)
        browser.post("/accounts/login/", SIGN_IN)
    for spelling in (code, f"{code[:3]} {code[3:]}"):
        assert "Incorrect" in browser.post(page, {"code": spelling}).text
    assert browser.post(page, {"code": make_totp_code(key, later=1)}).status_code == 302
