"""What the client on a member's machine asks for. Its calls go through the gateway."""

from dataclasses import asdict
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _
from django.views.decorators.http import require_safe
from rest_framework.exceptions import NotFound
from rest_framework.fields import BooleanField, CharField, DictField, ListField
from rest_framework.permissions import AllowAny, BasePermission
from rest_framework.request import Request
from rest_framework.response import Response

from mcpcenter.actions import laptops, tokens
from mcpcenter.api.authentication import actor_of
from mcpcenter.api.parameters import CheckedView
from mcpcenter.api.shapes.base import Strict, parsed
from mcpcenter.models import Server, Token
from mcpcenter.queries import laptops as for_laptops
from mcpcenter.queries.client_archive import archive
from mcpcenter.queries.configs import setup_for
from mcpcenter.upstream.catalog import MOST_ITEMS


@require_safe
def download(request: HttpRequest) -> HttpResponse:
    return HttpResponse(archive(), "application/zip", headers={"Content-Disposition": "attachment"})


class IsClient(BasePermission):
    message = "Only the client's own credential may ask this. Run its `login`."

    def has_permission(self, request: Request, view: Any) -> bool:
        return isinstance(request.auth, Token) and request.auth.kind == Token.Kind.CLIENT


class ForClient(CheckedView):
    permission_classes: Any = [IsClient]
    schema = None  # The center serves the client that goes with it, so this is no public interface.


class CodeSerializer(Strict):
    code = CharField()
    verifier = CharField()


class Login(ForClient):
    permission_classes = [AllowAny]

    def post(self, request: Request) -> Response:
        return Response({"token": laptops.redeem(**parsed(CodeSerializer, request), by=actor_of(request))})


class Setup(ForClient):
    def get(self, request: Request) -> Response:
        actor = actor_of(request)
        local = [server.slug for server in for_laptops.local_servers(actor)]
        return Response({"member": str(actor.user), "setup": asdict(setup_for(actor, None)), "local": local})


class HostSerializer(Strict):
    host = CharField(allow_blank=True)


class HostTokens(ForClient):
    def post(self, request: Request) -> Response:
        actor = actor_of(request)
        assert actor.token
        host = parsed(HostSerializer, request)["host"]
        token = Token(member=actor.token.member, host=host, name=f"{host or 'local'}@{actor.token.name}"[:80])
        token.parent, token.expires_at = actor.token, actor.token.expires_at
        return Response({"token": tokens.issue(token, by=actor)})


class ReportSerializer(Strict):
    tools = ListField(child=DictField(), max_length=MOST_ITEMS)
    replace = BooleanField(default=False)


class LocalServer(ForClient):
    def _server(self, request: Request, slug: str) -> Server:
        if server := for_laptops.local_servers(actor_of(request), to_review=True).filter(slug=slug).first():
            return server
        raise NotFound(_("That is not a local server, or it is stopped or not granted to you."))

    def get(self, request: Request, slug: str) -> Response:
        return Response(laptops.hand_out(self._server(request, slug), by=actor_of(request)))

    def post(self, request: Request, slug: str) -> Response:
        """Takes the tools that the laptop's copy offers, and answers with those that differ from the reviewed ones."""
        server, given = self._server(request, slug), parsed(ReportSerializer, request)
        return Response({"differing": laptops.report(server, given["tools"], given["replace"], by=actor_of(request))})
