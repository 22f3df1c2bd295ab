"""This module finds who is behind an API request, by a bearer token or by the console's session cookie."""

from typing import Any

from django.utils.translation import gettext_lazy as _
from drf_spectacular.authentication import SessionScheme
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework.authentication import BaseAuthentication, SessionAuthentication
from rest_framework.exceptions import AuthenticationFailed, PermissionDenied
from rest_framework.permissions import BasePermission
from rest_framework.request import Request

from mcpcenter.calls.api_authentication import authenticate_api_request
from mcpcenter.calls.call import CallerRejected, Origin
from mcpcenter.models import Token, User
from mcpcenter.policy.decision import ReasonCode
from mcpcenter.queries.auth.actor import Actor, Interface
from mcpcenter.queries.auth.stopped_members import format_stopped_message
from mcpcenter.queries.auth.token_makers import require_maker_not_stopped
from mcpcenter.queries.messages.decisions import format_reason


def get_actor(request: Request) -> Actor:
    token = request.auth if isinstance(request.auth, Token) else None
    return Actor.from_request(request, Interface.API, token)


def _refuse_if_stopped(user: User) -> None:
    """Answer 403, because 401 would tell a program to throw away a token that works again once the stop is lifted."""
    if user.stopped:
        raise PermissionDenied(format_stopped_message(user.username), ReasonCode.MEMBER_STOPPED.value)


class BearerAuthentication(BaseAuthentication):
    """This class accepts a token of any kind. Each view's permission classes say which kinds it serves."""

    def authenticate(self, request: Request) -> tuple[User, Token] | None:
        if "Authorization" not in request.headers:
            return None
        origin = Origin(Interface.API, request.META.get("REMOTE_ADDR"))
        try:
            token = authenticate_api_request(request.headers["Authorization"], origin)
        except CallerRejected as rejection:
            raise AuthenticationFailed(format_reason(rejection.reason.code), rejection.reason.code.value) from None
        if not token.is_host:  # A stopped member's hosts stay connected, and the registry API lists nothing for them.
            _refuse_if_stopped(token.member)
            require_maker_not_stopped(token)
        return token.member, token

    def authenticate_header(self, request: Request) -> str:
        return 'Bearer realm="MCP Center"'


class CookieAuthentication(SessionAuthentication):
    """This class accepts a browser that is signed in to the console, unless its member is stopped."""

    def authenticate(self, request: Request) -> tuple[User, None] | None:
        user_and_token: tuple[User, None] | None = super().authenticate(request)
        if user_and_token:
            _refuse_if_stopped(user_and_token[0])
        return user_and_token


class HasConsoleAccess(BasePermission):
    """This permission admits a signed-in browser or an API token, but no host or client token."""

    message = _("A host token only calls tools and fetches configs. Use an API token.")

    def has_permission(self, request: Request, view: Any) -> bool:
        return get_actor(request).member is not None


class BearerScheme(OpenApiAuthenticationExtension):  # type: ignore[no-untyped-call]
    """This class describes bearer tokens in the OpenAPI schema."""

    target_class = BearerAuthentication
    name = "token"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}


class CookieScheme(SessionScheme):  # type: ignore[no-untyped-call]
    """This class describes the session cookie in the OpenAPI schema."""

    target_class = "mcpcenter.api.authentication.CookieAuthentication"
