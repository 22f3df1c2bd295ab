"""What the center keeps as an OAuth client of a server."""

from urllib.parse import urlencode

import msgspec

OAUTH_TIMEOUT_SECONDS = 15


class OAuthClient(msgspec.Struct, frozen=True):
    resource: str
    token_url: str
    id: str
    secret: str = ""
    authorize_url: str = ""
    scope: str = ""
    issuer: str = ""

    def build_authorization_url(self, redirect_uri: str, state: str, challenge: str) -> str:
        asked = {"response_type": "code", "client_id": self.id, "redirect_uri": redirect_uri, "state": state}
        asked |= {"code_challenge": challenge, "code_challenge_method": "S256", "resource": self.resource}
        joint = "&" if "?" in self.authorize_url else "?"
        return self.authorize_url + joint + urlencode(asked | ({"scope": self.scope} if self.scope else {}))


class OAuthTokens(msgspec.Struct, frozen=True):
    access: str = ""
    refresh: str = ""
    renew_at: float = 0
    expires_at: float = 0
    client: OAuthClient | None = None  # If the center registered itself for this account.
