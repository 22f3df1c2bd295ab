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

from mcpcenter.actions.people import tokens
from mcpcenter.actions.servers import local_servers
from mcpcenter.api.authentication import get_actor
from mcpcenter.api.query_parameters import StrictQueryView
from mcpcenter.api.serializers.base import StrictSerializer, parsed
from mcpcenter.models import Server, Token
from mcpcenter.queries.hosts import local_servers as for_laptops
from mcpcenter.queries.hosts.client_archive import build_client_archive
from mcpcenter.queries.hosts.host_configs import build_host_setup
from mcpcenter.upstream.catalog import MAX_LIST_ITEMS


@require_safe
def download(request: HttpRequest) -> HttpResponse:
    return HttpResponse(build_client_archive(), "application/zip", headers={"Content-Disposition": "attachment"})


class IsClient(BasePermission):
    message = "Only the client's own credential may ask this. Run its `login`."

    def has_permission(self, request: Request, view: Any) -> bool:
        return isinstance(request.auth, Token) and request.auth.kind == Token.Kind.CLIENT


class ForClient(StrictQueryView):
    permission_classes: Any = [IsClient]
    schema = None  # The center serves the client that goes with it, so this is no public interface.


class CodeSerializer(StrictSerializer):
    code = CharField()
    verifier = CharField()


class Login(ForClient):
    permission_classes = [AllowAny]

    def post(self, request: Request) -> Response:
        return Response(
            {"token": local_servers.redeem_sign_in_code(**parsed(CodeSerializer, request), by=get_actor(request))}
        )


class Setup(ForClient):
    def get(self, request: Request) -> Response:
        actor = get_actor(request)
        local = [server.slug for server in for_laptops.select_local_servers(actor)]
        return Response({"member": str(actor.user), "setup": asdict(build_host_setup(actor, None)), "local": local})


class HostSerializer(StrictSerializer):
    host = CharField(allow_blank=True)


class HostTokens(ForClient):
    def post(self, request: Request) -> Response:
        actor = get_actor(request)
        assert actor.token
        host = parsed(HostSerializer, request)["host"]
        token = Token(member=actor.token.member, host=host, name=f"{host or 'local'}@{actor.token.name}"[:80])
        token.parent, token.expires_at = actor.token, actor.token.expires_at
        return Response({"token": tokens.issue_token(token, by=actor)})


class ReportSerializer(StrictSerializer):
    tools = ListField(child=DictField(), max_length=MAX_LIST_ITEMS)
    replace = BooleanField(default=False)


class LocalServer(ForClient):
    def _server(self, request: Request, slug: str) -> Server:
        if (
            server := for_laptops.select_local_servers(get_actor(request), include_reviewable=True)
            .filter(slug=slug)
            .first()
        ):
            return server
        raise NotFound(_("That is not a local server, or it is stopped or not granted to you."))

    def get(self, request: Request, slug: str) -> Response:
        return Response(local_servers.hand_out_definition(self._server(request, slug), by=get_actor(request)))

    def post(self, request: Request, slug: str) -> Response:
        """Takes the tools that the laptop's copy offers, and answers with those that differ from the reviewed ones."""
        server, given = self._server(request, slug), parsed(ReportSerializer, request)
        return Response(
            {"differing": local_servers.report_tools(server, given["tools"], given["replace"], by=get_actor(request))}
        )
