"""Who is behind an API request."""

from typing import Any

from django.utils.translation import gettext_lazy as _
from drf_spectacular.authentication import SessionScheme
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework.authentication import BaseAuthentication, SessionAuthentication
from rest_framework.exceptions import AuthenticationFailed, PermissionDenied
from rest_framework.permissions import BasePermission
from rest_framework.request import Request

from mcpcenter.calls.api_tokens import authenticate_api_request
from mcpcenter.calls.call import CallerRejected, Origin
from mcpcenter.models import Token, User
from mcpcenter.policy.decision import ReasonCode
from mcpcenter.queries.auth.actor import Actor, Interface
from mcpcenter.queries.auth.stopped_members import format_stopped_message
from mcpcenter.queries.auth.token_makers import require_maker_not_stopped
from mcpcenter.queries.messages import format_reason


def get_actor(request: Request) -> Actor:
    return Actor.from_request(request, Interface.API, request.auth if isinstance(request.auth, Token) else None)


def _refuse_if_stopped(user: User) -> None:
    """Answer 403, because 401 would tell a program to throw away a token that works again once the stop is lifted."""
    if user.stopped:
        raise PermissionDenied(format_stopped_message(user.username), ReasonCode.MEMBER_STOPPED.value)


class BearerAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[User, Token] | None:
        if "Authorization" not in request.headers:
            return None
        origin = Origin(Interface.API, request.META.get("REMOTE_ADDR"))
        try:
            token = authenticate_api_request(request.headers["Authorization"], origin)
        except CallerRejected as refusal:
            raise AuthenticationFailed(format_reason(refusal.reason.code), refusal.reason.code.value) from None
        if not token.is_host:  # Hosts stay connected, and the directory of servers is empty for them.
            _refuse_if_stopped(token.member)
            require_maker_not_stopped(token)
        return token.member, token

    def authenticate_header(self, request: Request) -> str:
        return 'Bearer realm="MCP Center"'


class CookieAuthentication(SessionAuthentication):
    def authenticate(self, request: Request) -> tuple[User, None] | None:
        signed_in: tuple[User, None] | None = super().authenticate(request)
        if signed_in:
            _refuse_if_stopped(signed_in[0])
        return signed_in


class HasConsoleAccess(BasePermission):
    message = _("A host token only calls tools and fetches configs. Use an API token.")

    def has_permission(self, request: Request, view: Any) -> bool:
        return get_actor(request).member is not None


class BearerScheme(OpenApiAuthenticationExtension):  # type: ignore[no-untyped-call]
    target_class = BearerAuthentication
    name = "token"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}


class CookieScheme(SessionScheme):  # type: ignore[no-untyped-call]
    target_class = "mcpcenter.api.authentication.CookieAuthentication"
