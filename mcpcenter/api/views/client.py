"""These views serve the client program on a member's machine. Its tool calls go through the gateway instead."""

from dataclasses import asdict
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _
from django.views.decorators.http import require_safe
from rest_framework.exceptions import NotFound
from rest_framework.permissions import AllowAny, BasePermission
from rest_framework.request import Request
from rest_framework.response import Response

from mcpcenter.actions.people.client_sign_in import redeem_sign_in_code
from mcpcenter.actions.people.tokens import issue_token
from mcpcenter.actions.servers.local_servers import hand_out_definition, report_tools
from mcpcenter.api.authentication import get_actor
from mcpcenter.api.serializers.base import parse_body
from mcpcenter.api.serializers.client import HostTokenSerializer, SignInCodeSerializer, ToolReportSerializer
from mcpcenter.api.strict_query_view import StrictQueryView
from mcpcenter.models import Server, Token
from mcpcenter.queries.hosts.client_archive import build_client_archive
from mcpcenter.queries.hosts.host_configs import build_connection_settings
from mcpcenter.queries.hosts.local_servers import select_local_servers


@require_safe
def download_client(request: HttpRequest) -> HttpResponse:
    """Serve the client program as one file that Python can run. Nobody needs to sign in for it."""
    return HttpResponse(build_client_archive(), "application/zip", headers={"Content-Disposition": "attachment"})


class HasClientToken(BasePermission):
    """This permission admits only the token that the client got when it signed in."""

    message = "Only the client's own credential may ask this. Run its `login`."

    def has_permission(self, request: Request, view: Any) -> bool:
        return isinstance(request.auth, Token) and request.auth.kind == Token.Kind.CLIENT


class ClientView(StrictQueryView):
    """This is the base of the views that only the client calls."""

    permission_classes: Any = [HasClientToken]
    schema = None  # The center serves the client that goes with it, so this is not a public interface.


class LoginView(ClientView):
    """This view exchanges the code from the browser's sign-in for a client token."""

    permission_classes = [AllowAny]

    def post(self, request: Request) -> Response:
        body = parse_body(SignInCodeSerializer, request)
        return Response({"token": redeem_sign_in_code(body["code"], body["verifier"], by=get_actor(request))})


class SetupView(ClientView):
    """This view tells the client what to write into hosts' configs, and which local servers its member has."""

    def get(self, request: Request) -> Response:
        actor = get_actor(request)
        local_slugs = [server.slug for server in select_local_servers(actor)]
        setup = build_connection_settings(actor, None)
        return Response({"member": str(actor.user), "setup": asdict(setup), "local": local_slugs})


class HostTokensView(ClientView):
    """This view makes a host token that expires, and is revoked, with the client's own."""

    def post(self, request: Request) -> Response:
        actor = get_actor(request)
        client_token = actor.token
        assert client_token
        host = parse_body(HostTokenSerializer, request)["host"]
        token = Token(
            member=client_token.member,
            host=host,
            name=f"{host or 'local'}@{client_token.name}"[:80],
            parent=client_token,
            expires_at=client_token.expires_at,
        )
        return Response({"token": issue_token(token, by=actor)})


class LocalServerView(ClientView):
    """This view hands out the definition of a local server, and takes the tools that the member's copy offers."""

    def get(self, request: Request, slug: str) -> Response:
        """Return what the client needs to start the server."""
        return Response(hand_out_definition(self._get_server(request, slug), by=get_actor(request)))

    def post(self, request: Request, slug: str) -> Response:
        """Take the tools that the member's copy offers, and return those that differ from the reviewed ones."""
        server = self._get_server(request, slug)
        body = parse_body(ToolReportSerializer, request)
        return Response({"differing": report_tools(server, body["tools"], body["replace"], by=get_actor(request))})

    def _get_server(self, request: Request, slug: str) -> Server:
        server = select_local_servers(get_actor(request), include_reviewable=True).filter(slug=slug).first()
        if server is None:
            raise NotFound(_("That is not a local server, or it is stopped or not granted to you."))
        return server
