"""This module ties django-oauth-toolkit's access and refresh tokens to the center's own tokens."""

from datetime import timedelta
from typing import Any
from urllib.parse import urlsplit

from django.core.exceptions import PermissionDenied, ValidationError
from django.db.models import Q
from django.utils.timezone import now
from oauth2_provider.models import AccessToken, Grant, RefreshToken
from oauth2_provider.oauth2_validators import OAuth2Validator
from oauthlib.oauth2 import InvalidGrantError

from audit.log import log_transaction
from mcpcenter.actions.people import oauth_hosts
from mcpcenter.models import Token, User
from mcpcenter.models.tokens import hash_token
from mcpcenter.policy.types import Json
from mcpcenter.queries.auth.actor import Actor, Interface

# Two windows of one host may both renew. The slower is refused, and then reads what the faster has stored.
REFRESH_GRACE_PERIOD = timedelta(seconds=60)
LOOPBACK_HOSTS = ("127.0.0.1", "::1", "localhost")


def _build_actor(request: Any) -> Actor:
    return Actor(Interface.SIGNIN, source=request.headers.get("REMOTE_ADDR"))


class OAuthValidator(OAuth2Validator):
    """This makes the toolkit's decisions, and keeps one center token for each connection that a member allows."""

    def validate_redirect_uri(self, client_id: str, redirect_uri: str, request: Any, *args: Any, **kwargs: Any) -> bool:
        """Accept a registered address, unless it would send the code over plain HTTP to another machine."""
        try:
            url = urlsplit(redirect_uri)
            is_private = url.scheme != "http" or url.hostname in LOOPBACK_HOSTS
            return is_private and super().validate_redirect_uri(client_id, redirect_uri, request)
        except ValueError:
            return False

    def get_default_redirect_uri(self, client_id: str, request: Any, *args: Any, **kwargs: Any) -> str | None:
        default_uri: str = super().get_default_redirect_uri(client_id, request)
        return default_uri if self.validate_redirect_uri(client_id, default_uri, request) else None

    def validate_scopes(self, client_id: str, scopes: list[str], client: Any, request: Any, *args: Any) -> bool:
        """Give every host the one scope. Hosts ask for whatever they are used to, but grants decide."""
        request.scopes = self.get_default_scopes(client_id, request)
        return True

    def is_within_original_scope(self, *args: Any, **kwargs: Any) -> bool:
        return True

    def validate_refresh_token(self, refresh_token: str, client: Any, request: Any, *args: Any, **kwargs: Any) -> bool:
        """Accept an unused refresh token. One that is reused after the grace period ends its whole connection."""
        stored = RefreshToken.objects.filter(token_checksum=hash_token(refresh_token), application=client).first()
        if stored and stored.revoked and stored.revoked < now() - REFRESH_GRACE_PERIOD:  # Someone else has a copy.
            oauth_hosts.revoke_host_token(stored.token_family, by=_build_actor(request))
        return bool(stored and not stored.revoked and super().validate_refresh_token(refresh_token, client, request))

    def save_bearer_token(self, token: Json, request: Any, *args: Any, **kwargs: Any) -> None:
        with log_transaction():  # So that a code or a refresh token is used once, and never after a revocation.
            if request.grant_type == "refresh_token":
                self._renew_connection(token, request)
            else:
                self._open_connection(token, request)

    def _renew_connection(self, token: Json, request: Any) -> None:
        """Save new tokens in exchange for an unused refresh token, if the center's own token is still live."""
        unused = RefreshToken.objects.filter(pk=request.refresh_token_instance.pk, revoked=None).first()
        center_token = oauth_hosts.find_host_token(unused.token_family) if unused else None
        if center_token is None or center_token.state != Token.State.LIVE:
            raise InvalidGrantError(request=request)
        super().save_bearer_token(token, request)

    def _open_connection(self, token: Json, request: Any) -> None:
        """Use up an authorization code, save the first tokens, and make the center's own token for them."""
        consent = request.claims
        member = User.objects.get(pk=request.user.pk)
        unused = Grant.objects.filter(code=request.code, nonce="")
        if consent["salt"] != member.session_salt or not unused.update(nonce="used"):
            raise InvalidGrantError(request=request)
        super().save_bearer_token(token, request)
        family = RefreshToken.objects.get(token_checksum=hash_token(token["refresh_token"])).token_family
        try:
            oauth_hosts.create_host_token(
                member, request.client, family, consent["path"], consent["role"], by=_build_actor(request)
            )
        except (ValidationError, PermissionDenied):
            raise InvalidGrantError(request=request) from None

    def revoke_token(self, token: str, token_type_hint: str, request: Any, *args: Any, **kwargs: Any) -> None:
        """End the connection to which an access or refresh token of this client belongs."""
        lookup = {"token_checksum": hash_token(token), "application": request.client}
        has_access_token = Q(access_token__in=AccessToken.objects.filter(**lookup))
        for stored in RefreshToken.objects.filter(Q(**lookup) | has_access_token):
            oauth_hosts.revoke_host_token(stored.token_family, by=_build_actor(request))
