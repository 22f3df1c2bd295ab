"""These functions play the member's part when a host signs in by OAuth."""

from contextlib import closing, contextmanager
from urllib.parse import urlsplit

from django.db import connection

from mcpcenter.signin.oauth.validator import OAuthValidator
from tests.support.center import make_browser


def give_consent(user, url, **form):
    """Allow the request at `url` as this user, and return the URL to which the browser is then sent."""
    browser = make_browser(user)
    headers = {"Host": urlsplit(url).netloc}
    page = browser.get(url, headers=headers)
    assert page.status_code == 200, page.text
    with closing(connection):  # This may be a thread of its own.
        return browser.post(url, {"allow": ""} | form, headers=headers)["Location"]


@contextmanager
def short_lived_access_tokens(monkeypatch):
    """Tell hosts that their access token expires in a second, while this block runs."""
    save = OAuthValidator.save_bearer_token

    def save_with_short_life(self, token, *more, **options):
        token["expires_in"] = 1
        save(self, token, *more, **options)

    with monkeypatch.context() as patch:
        patch.setattr(OAuthValidator, "save_bearer_token", save_with_short_life)
        yield
