"""The host token behind an OAuth access token."""

from typing import NamedTuple

from django.conf import settings
from oauth2_provider.models import AccessToken

from mcpcenter.models.tokens import OAuthLink


class OAuthAccess(NamedTuple):
    token_id: int
    path: str  # Its audience.
    expires: float


def find_oauth_access(token_hash: str) -> OAuthAccess | None:
    found = AccessToken.objects.filter(token_checksum=token_hash).values_list("refresh_token__token_family", "expires")
    for family, expires in found:
        for token_id, path in OAuthLink.objects.filter(family=family).values_list("token", "path"):
            return OAuthAccess(token_id, path, expires.timestamp())
    return None


def get_public_origin(host: str) -> str:
    """Without a public URL, the center goes by whichever of its names a host has used."""
    return settings.GIVEN_PUBLIC_URL or f"http://{host}"
