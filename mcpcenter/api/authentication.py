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
from mcpcenter.policy.decision import Code
from mcpcenter.queries.actor import Actor, Door
from mcpcenter.queries.makers import require_maker_not_stopped
from mcpcenter.queries.stops import stopped_text
from mcpcenter.queries.wording import reason_text


def actor_of(request: Request) -> Actor:
    return Actor.of(request, Door.API, request.auth if isinstance(request.auth, Token) else None)


def _refuse_if_stopped(user: User) -> None:
    """Answer 403, because 401 would tell a program to throw away a token that works again once the stop is lifted."""
    if user.stopped:
        raise PermissionDenied(stopped_text(user.username), Code.MEMBER_STOPPED.value)


class BearerAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[User, Token] | None:
        if "Authorization" not in request.headers:
            return None
        origin = Origin(Door.API, request.META.get("REMOTE_ADDR"))
        try:
            token = authenticate_api_request(request.headers["Authorization"], origin)
        except CallerRejected as refusal:
            raise AuthenticationFailed(reason_text(refusal.reason.code), refusal.reason.code.value) from None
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


class HasConsolePowers(BasePermission):
    message = _("A host token only calls tools and fetches configs. Use an API token.")

    def has_permission(self, request: Request, view: Any) -> bool:
        return actor_of(request).member is not None


class BearerScheme(OpenApiAuthenticationExtension):  # type: ignore[no-untyped-call]
    target_class = BearerAuthentication
    name = "token"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}


class CookieScheme(SessionScheme):  # type: ignore[no-untyped-call]
    target_class = "mcpcenter.api.authentication.CookieAuthentication"
