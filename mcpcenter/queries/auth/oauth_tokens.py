"""This module finds the host token behind an OAuth access token."""

from typing import NamedTuple

from django.conf import settings
from oauth2_provider.models import AccessToken

from mcpcenter.models.tokens import OAuthLink


class OAuthAccess(NamedTuple):
    """This is what an OAuth access token grants: the use of one host token, at one address, until it expires."""

    token_id: int
    path: str  # The gateway's path for which it was issued, which is its audience.
    expires: float


def find_oauth_access(token_hash: str) -> OAuthAccess | None:
    """Return what the access token with this hash grants, or None if it is unknown. It may have expired."""
    found = AccessToken.objects.filter(token_checksum=token_hash).values_list("refresh_token__token_family", "expires")
    for family, expires in found:
        for token_id, path in OAuthLink.objects.filter(family=family).values_list("token", "path"):
            return OAuthAccess(token_id, path, expires.timestamp())
    return None


def get_public_origin(host: str) -> str:
    """Return the configured public URL or, without one, the origin by which the request named the center."""
    return settings.GIVEN_PUBLIC_URL or f"http://{host}"
