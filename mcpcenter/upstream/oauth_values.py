"""What the center keeps as an OAuth client of a server."""

from urllib.parse import urlencode

import msgspec

PATIENCE_SECONDS = 15


class Client(msgspec.Struct, frozen=True):
    resource: str
    token_url: str
    id: str
    secret: str = ""
    authorize_url: str = ""
    scope: str = ""
    issuer: str = ""

    def sign_in_url(self, redirect_uri: str, state: str, challenge: str) -> str:
        asked = {"response_type": "code", "client_id": self.id, "redirect_uri": redirect_uri, "state": state}
        asked |= {"code_challenge": challenge, "code_challenge_method": "S256", "resource": self.resource}
        joint = "&" if "?" in self.authorize_url else "?"
        return self.authorize_url + joint + urlencode(asked | ({"scope": self.scope} if self.scope else {}))


class Tokens(msgspec.Struct, frozen=True):
    access: str = ""
    refresh: str = ""
    renew_at: float = 0
    expires_at: float = 0
    client: Client | None = None  # If the center registered itself for this account.
