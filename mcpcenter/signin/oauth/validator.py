"""Ties the toolkit's tokens to the center's own."""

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
RACE = timedelta(seconds=60)
LOOPBACK = ("127.0.0.1", "::1", "localhost")


def _actor(request: Any) -> Actor:
    return Actor(Interface.SIGNIN, source=request.headers.get("REMOTE_ADDR"))


class OAuthValidator(OAuth2Validator):
    def validate_redirect_uri(self, client_id: str, redirect_uri: str, request: Any, *args: Any, **kwargs: Any) -> bool:
        try:
            url = urlsplit(redirect_uri)
            is_private = url.scheme != "http" or url.hostname in LOOPBACK
            return is_private and super().validate_redirect_uri(client_id, redirect_uri, request)
        except ValueError:
            return False

    def get_default_redirect_uri(self, client_id: str, request: Any, *args: Any, **kwargs: Any) -> str | None:
        only: str = super().get_default_redirect_uri(client_id, request)
        return only if self.validate_redirect_uri(client_id, only, request) else None

    def validate_scopes(self, client_id: str, scopes: list[str], client: Any, request: Any, *args: Any) -> bool:
        """Hosts ask for whatever they are used to. Grants decide, so all get the one scope."""
        request.scopes = self.get_default_scopes(client_id, request)
        return True

    def is_within_original_scope(self, *args: Any, **kwargs: Any) -> bool:
        return True

    def validate_refresh_token(self, refresh_token: str, client: Any, request: Any, *args: Any, **kwargs: Any) -> bool:
        stored = RefreshToken.objects.filter(token_checksum=hash_token(refresh_token), application=client).first()
        if stored and stored.revoked and stored.revoked < now() - RACE:  # Someone else has a copy.
            oauth_hosts.revoke_host_token(stored.token_family, by=_actor(request))
        return bool(stored and not stored.revoked and super().validate_refresh_token(refresh_token, client, request))

    def save_bearer_token(self, token: Json, request: Any, *args: Any, **kwargs: Any) -> None:
        with log_transaction():  # So that a code or a refresh token is used once, and never after a revocation.
            if request.grant_type == "refresh_token":
                self._renew(token, request)
            else:
                self._open(token, request)

    def _renew(self, token: Json, request: Any) -> None:
        unused = RefreshToken.objects.filter(pk=request.refresh_token_instance.pk, revoked=None).first()
        ours = oauth_hosts.find_host_token(unused.token_family) if unused else None
        if ours is None or ours.state != Token.State.LIVE:
            raise InvalidGrantError(request=request)
        super().save_bearer_token(token, request)

    def _open(self, token: Json, request: Any) -> None:
        consent, member = request.claims, User.objects.get(pk=request.user.pk)
        unused = Grant.objects.filter(code=request.code, nonce="")
        if consent["salt"] != member.session_salt or not unused.update(nonce="used"):
            raise InvalidGrantError(request=request)
        super().save_bearer_token(token, request)
        family = RefreshToken.objects.get(token_checksum=hash_token(token["refresh_token"])).token_family
        try:
            oauth_hosts.create_host_token(
                member, request.client, family, consent["path"], consent["role"], by=_actor(request)
            )
        except (ValidationError, PermissionDenied):
            raise InvalidGrantError(request=request) from None

    def revoke_token(self, token: str, token_type_hint: str, request: Any, *args: Any, **kwargs: Any) -> None:
        its_own = {"token_checksum": hash_token(token), "application": request.client}
        by_access = Q(access_token__in=AccessToken.objects.filter(**its_own))
        for stored in RefreshToken.objects.filter(Q(**its_own) | by_access):
            oauth_hosts.revoke_host_token(stored.token_family, by=_actor(request))
