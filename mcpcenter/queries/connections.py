"""The host token behind an OAuth access token."""

from typing import NamedTuple

from django.conf import settings
from oauth2_provider.models import AccessToken

from mcpcenter.models.tokens import OAuthLink


class Access(NamedTuple):
    token_id: int
    path: str  # Its audience.
    expires: float


def access_of(token_hash: str) -> Access | None:
    found = AccessToken.objects.filter(token_checksum=token_hash).values_list("refresh_token__token_family", "expires")
    for family, expires in found:
        for token_id, path in OAuthLink.objects.filter(family=family).values_list("token", "path"):
            return Access(token_id, path, expires.timestamp())
    return None


def origin_at(host: str) -> str:
    """Without a public URL, the center goes by whichever of its names a host has used."""
    return settings.GIVEN_PUBLIC_URL or f"http://{host}"
