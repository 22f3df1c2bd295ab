"""Lets tests store a member's own credential as the member would."""

from tests.support.center import make_browser


def store_own_key(user, value):
    """Store the member's own value for the secret named "key"."""
    make_browser(user).post("/credentials/", {"credential": "key", "value": value})
