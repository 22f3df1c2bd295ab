"""A member who lets a host sign in."""

from contextlib import closing, contextmanager
from urllib.parse import urlsplit

from django.db import connection

from mcpcenter.signin.oauth.validator import OAuthValidator
from tests.support.center import make_browser


def give_consent(user, url, **form):
    """Where the browser is sent once they have allowed it."""
    browser, host = make_browser(user), {"Host": urlsplit(url).netloc}
    page = browser.get(url, headers=host)
    assert page.status_code == 200, page.text
    with closing(connection):  # This may be a thread of its own.
        return browser.post(url, {"allow": ""} | form, headers=host)["Location"]


@contextmanager
def short_lived_access_tokens(monkeypatch):
    """Hosts are told that their access token ends in a second."""
    save = OAuthValidator.save_bearer_token

    def save_briefly(self, token, *more, **options):
        token["expires_in"] = 1
        save(self, token, *more, **options)

    with monkeypatch.context() as patch:
        patch.setattr(OAuthValidator, "save_bearer_token", save_briefly)
        yield
