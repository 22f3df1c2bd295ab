"""Who is behind an API request."""

from typing import Any

from django.utils.translation import gettext_lazy as _
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.permissions import BasePermission
from rest_framework.request import Request

from mcpcenter.calls.authentication import authenticate_any
from mcpcenter.calls.call import Refusal
from mcpcenter.models import Token, User
from mcpcenter.queries.actor import Actor, Door
from mcpcenter.queries.wording import reason_text


def actor_of(request: Request) -> Actor:
    return Actor.of(request, Door.API, request.auth if isinstance(request.auth, Token) else None)


class BearerAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[User, Token] | None:
        if "Authorization" not in request.headers:
            return None
        origin = {"door": Door.API, "source": request.META.get("REMOTE_ADDR")}
        try:
            token = authenticate_any(request.headers["Authorization"], origin)
        except Refusal as refusal:
            raise AuthenticationFailed(reason_text(refusal.reason.code), refusal.reason.code) from None
        return token.member, token

    def authenticate_header(self, request: Request) -> str:
        return 'Bearer realm="MCP Center"'


class HasConsolePowers(BasePermission):
    message = _("A host token only calls tools and fetches configs. Use an API token.")

    def has_permission(self, request: Request, view: Any) -> bool:
        return actor_of(request).member is not None


class BearerScheme(OpenApiAuthenticationExtension):  # type: ignore[no-untyped-call]
    target_class = BearerAuthentication
    name = "token"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}
