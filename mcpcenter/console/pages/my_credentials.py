"""This module takes a member's own credentials for servers: values that they enter, and accounts that they connect."""

import asyncio
from collections.abc import Callable, Iterable

import msgspec
from cryptography.exceptions import InvalidTag
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.db import connection
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.crypto import get_random_string
from django.utils.translation import gettext as _
from mcp.client.auth import PKCEParameters
from mcp.client.auth.utils import issuers_match
from msgspec.structs import replace

from audit import keyring
from audit.models import Key
from mcpcenter.actions.credentials.secrets import store_member_credential
from mcpcenter.actions.credentials.server_accounts import connect_account, disconnect_account
from mcpcenter.calls.discovery.discover import discover_servers
from mcpcenter.console.display.errors import show_error
from mcpcenter.console.links import get_oauth_callback_url
from mcpcenter.console.pages.base import ConsolePage
from mcpcenter.models import Server
from mcpcenter.queries.auth.permissions import Verb, has_permission
from mcpcenter.queries.credentials.member_credentials import list_required_credentials
from mcpcenter.queries.messages.server_errors import format_failure
from mcpcenter.queries.servers.endpoints import build_oauth_settings
from mcpcenter.upstream.errors import UpstreamError
from mcpcenter.upstream.networking import oauth
from mcpcenter.upstream.networking.oauth_types import OAuthClient


class _PendingAuthorization(msgspec.Struct):
    """The session holds this, sealed, while the member signs in at a server's authorization server."""

    address: str
    client: OAuthClient
    verifier: str


def _build_session_key(server: Server) -> str:
    return f"connecting {server}"


def _build_seal_purpose(state: str | None) -> str:
    """Return what a pending authorization is sealed for, so that only the callback with its `state` can open it."""
    return f"connecting:{state}"


class _CredentialsPage(ConsolePage):
    """This is the base of the pages that change a member's credentials."""

    def get_oauth_server(self, slug: str) -> Server:
        """Return a server for which the member can connect an account, or raise Http404."""
        for need in list_required_credentials(self.actor):
            if need.server.slug == slug and not need.name:
                return need.server
        raise Http404

    def run_and_redirect(self, action: Callable[[], HttpResponse | None]) -> HttpResponse:
        """Run the action. Unless it gives a response, go to the list of credentials, with any error shown there."""
        try:
            return action() or redirect("admin:credentials")
        except ValidationError as error:
            show_error(self.request, error)
        except UpstreamError as error:
            messages.error(self.request, format_failure(error.cause, error.detail))
        return redirect("admin:credentials")

    def discover_managed(self, servers: Iterable[Server]) -> None:
        """Discover those of the servers that the member manages, since tools are listed with the owner's credential."""
        managed = [server for server in servers if has_permission(self.actor, Verb.DISCOVER, server)]
        discover_servers(managed, by=self.actor)


class MyCredentialsPage(_CredentialsPage):
    """This page lists the credentials that the member's servers need, and stores, connects or removes one."""

    template = "console/credentials.html"

    def get(self, request: HttpRequest) -> HttpResponse:
        return self.render(_("My credentials"), needs=list_required_credentials(self.actor))

    def post(self, request: HttpRequest) -> HttpResponse:
        if slug := self.get_posted_text("connect"):
            return self.run_and_redirect(lambda: self._start_authorization(self.get_oauth_server(slug)))
        if slug := self.get_posted_text("disconnect"):
            return self.run_and_redirect(lambda: disconnect_account(self.get_oauth_server(slug), by=self.actor))
        return self.run_and_redirect(self._store_value)

    def _store_value(self) -> None:
        name = self.get_posted_text("credential") or self.get_posted_text("remove")
        is_removal = "remove" in self.request.POST
        value = "" if is_removal else self.get_posted_text("value")
        if not (value or is_removal):
            raise ValidationError(_("Enter a value."))
        store_member_credential(name, value, by=self.actor)
        if value:
            self.discover_managed(need.server for need in list_required_credentials(self.actor) if need.name == name)

    def _start_authorization(self, server: Server) -> HttpResponse:
        """Send the member to the server's authorization server, with which the center first registers if it must."""
        oauth_settings, client = build_oauth_settings(server)
        callback_url = get_oauth_callback_url(server)
        connection.close()  # No database connection is held while another party answers.
        client = client or asyncio.run(oauth.register_client(oauth_settings, callback_url, server.oauth_scope))
        pkce = PKCEParameters.generate()
        state = get_random_string(32)
        pending = msgspec.json.encode(_PendingAuthorization(server.address, client, pkce.code_verifier))
        self.request.session[_build_session_key(server)] = keyring.seal(pending, _build_seal_purpose(state)).hex()
        return redirect(client.build_authorization_url(callback_url, state, pkce.code_challenge))


class OAuthCallbackPage(_CredentialsPage):
    """This page takes the member back from an authorization server, and stores their account's tokens."""

    def get(self, request: HttpRequest, slug: str) -> HttpResponse:
        return self.run_and_redirect(lambda: self._finish_authorization(self.get_oauth_server(slug)))

    def _pop_pending_authorization(self, server: Server) -> _PendingAuthorization:
        sealed = bytes.fromhex(self.request.session.pop(_build_session_key(server), ""))
        try:
            encoded = keyring.unseal(sealed, _build_seal_purpose(self.request.GET.get("state")))
        except (InvalidTag, Key.DoesNotExist):
            raise ValidationError(_("This sign-in has expired. Start it again.")) from None
        return msgspec.json.decode(encoded, type=_PendingAuthorization)

    def _finish_authorization(self, server: Server) -> None:
        query = self.request.GET
        pending = self._pop_pending_authorization(server)
        client = pending.client
        is_from_issuer = not client.issuer or issuers_match(query.get("iss", client.issuer), client.issuer)
        if "code" not in query or not is_from_issuer or pending.address != server.address:
            raise ValidationError(_("The account was not connected (%(why)s).") % {"why": query.get("error", "-")[:80]})
        grant = {
            "grant_type": "authorization_code",
            "code": query["code"],
            "code_verifier": pending.verifier,
            "redirect_uri": get_oauth_callback_url(server),
        }
        oauth_settings, configured_client = build_oauth_settings(server)
        connection.close()  # No database connection is held while another party answers.
        tokens = asyncio.run(oauth.fetch_tokens(oauth_settings, client, grant))
        connect_account(server, replace(tokens, client=None if configured_client else client), by=self.actor)
        self.discover_managed([server])
