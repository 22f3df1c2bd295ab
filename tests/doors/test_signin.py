import pytest
from django.utils.timezone import now

from mcpcenter.actions.users import make_link
from mcpcenter.models import SignInLink, User
from mcpcenter.queries.actor import COMMAND
from tests.parts.center import apply_policy, browser_of, event

pytestmark = pytest.mark.usefixtures("database")
CHOSEN = {"username": "boss", "password": "a long pass phrase", "again": "a long pass phrase"}


def test_the_first_link_creates_the_administrator_once():
    link, browser = make_link(None, by=COMMAND), browser_of(None)
    assert browser.get(link).status_code == 200
    assert "too short" in browser.post(link, CHOSEN | {"password": "abc", "again": "abc"}).text
    assert browser.post(link, CHOSEN, follow=True).request["PATH_INFO"] == "/"
    assert User.objects.get().is_admin
    assert browser_of(None).post(link, CHOSEN | {"username": "second"}).status_code == 404


def test_the_first_link_cannot_take_over_an_ordinary_user():
    apply_policy({"users": {"boss": {}}})
    assert "already" in browser_of(None).post(make_link(None, by=COMMAND), CHOSEN).text
    assert not User.objects.get().has_usable_password()


def test_a_link_expires_and_a_new_one_replaces_it():
    apply_policy({"users": {"dev": {}}})
    old, new = (make_link(User.objects.get(), by=COMMAND) for _ in range(2))
    assert [browser_of(None).get(link).status_code for link in (old, new)] == [404, 200]
    SignInLink.objects.update(expires_at=now())
    assert browser_of(None).get(new).status_code == 404


def test_signing_in_and_out_and_failing_to_are_recorded():
    apply_policy({"users": {"张三": {}}})
    browser_of(None).post(make_link(User.objects.get(), by=COMMAND), CHOSEN)
    browser = browser_of(None)
    assert browser.post("/accounts/login/", {"login": "张三", "password": "wrong"}).status_code == 200
    assert browser.post("/accounts/login/", {"login": "张三", "password": CHOSEN["password"]}).status_code == 302
    browser.post("/logout/", follow=True)
    assert browser.get("/").status_code == 302
    for kind in ("password_set", "sign_in_failed", "signed_in", "signed_out"):
        assert event(f"user.{kind}")["title"] == "张三"
