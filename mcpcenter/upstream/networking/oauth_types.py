"""Defines what the center stores as an OAuth client of a server. The names of the fields are stored too."""

from urllib.parse import urlencode

import msgspec

OAUTH_TIMEOUT_SECONDS = 15


class OAuthClient(msgspec.Struct, frozen=True):
    """Holds the center's registration at a server's authorization server."""

    resource: str
    token_url: str
    id: str
    secret: str = ""
    authorize_url: str = ""
    scope: str = ""
    issuer: str = ""

    def build_authorization_url(self, redirect_uri: str, state: str, challenge: str) -> str:
        """Return the URL at which a member signs in and consents. `challenge` is PKCE's S256 code challenge."""
        query = {
            "response_type": "code",
            "client_id": self.id,
            "redirect_uri": redirect_uri,
            "state": state,
            "code_challenge": challenge,
            "code_challenge_method": "S256",
            "resource": self.resource,
        }
        if self.scope:
            query["scope"] = self.scope
        separator = "&" if "?" in self.authorize_url else "?"
        return self.authorize_url + separator + urlencode(query)


class OAuthTokens(msgspec.Struct, frozen=True):
    """Holds the tokens of one account at a server. The times are seconds since the epoch."""

    access: str = ""
    refresh: str = ""
    renew_at: float = 0
    expires_at: float = 0
    client: OAuthClient | None = None  # It is set if the center registered itself for this account.
