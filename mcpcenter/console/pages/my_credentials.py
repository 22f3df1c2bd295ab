"""A member's own credentials for servers: values that they enter, and accounts that they connect."""

import asyncio
from collections.abc import Callable, Iterable

import msgspec
from cryptography.exceptions import InvalidTag
from django.conf import settings
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.db import connection
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.crypto import get_random_string
from django.utils.translation import gettext as _
from mcp.client.auth import PKCEParameters
from mcp.client.auth.utils import issuers_match
from msgspec.structs import replace

from audit import keyring
from audit.models import Key
from mcpcenter.actions.credentials import secrets, server_accounts
from mcpcenter.calls.discovery.discover import discover_servers
from mcpcenter.console.pages.base import ConsolePage
from mcpcenter.models import Server
from mcpcenter.queries.auth.permissions import Verb, has_permission
from mcpcenter.queries.credentials.member_credentials import list_required_credentials
from mcpcenter.queries.messages import format_failure
from mcpcenter.queries.servers.endpoints import build_oauth_settings
from mcpcenter.upstream.errors import UpstreamError
from mcpcenter.upstream.networking import oauth
from mcpcenter.upstream.networking.oauth_types import OAuthClient


class _Begun(msgspec.Struct):
    address: str
    client: OAuthClient
    verifier: str


def callback_of(server: Server) -> str:
    """One for each server, so that no authorization server can pass for another."""
    return settings.PUBLIC_URL + reverse("admin:account_callback", args=[server.slug])


class _AccountPage(ConsolePage):
    def server(self, slug: str) -> Server:
        for need in list_required_credentials(self.actor):
            if need.server.slug == slug and not need.name:
                return need.server
        raise Http404

    def attempt(self, work: Callable[[], HttpResponse | None]) -> HttpResponse:
        try:
            return work() or redirect("admin:credentials")
        except ValidationError as refusal:
            messages.error(self.request, " ".join(refusal.messages))
        except UpstreamError as failure:
            messages.error(self.request, format_failure(failure.cause, failure.detail))
        return redirect("admin:credentials")

    def list_with_it(self, servers: Iterable[Server]) -> None:
        """A server's tools are listed with its owner's credential, so there may be some to review now."""
        discover_servers(
            [server for server in servers if has_permission(self.actor, Verb.DISCOVER, server)], by=self.actor
        )


class Credentials(_AccountPage):
    template = "console/credentials.html"

    def get(self, request: HttpRequest) -> HttpResponse:
        return self.render(_("My credentials"), needs=list_required_credentials(self.actor))

    def post(self, request: HttpRequest) -> HttpResponse:
        if slug := self.get_posted_text("connect"):
            return self.attempt(lambda: self._begin(self.server(slug)))
        if slug := self.get_posted_text("disconnect"):
            return self.attempt(lambda: server_accounts.disconnect_account(self.server(slug), by=self.actor))
        return self.attempt(lambda: self._store(self.get_posted_text("credential") or self.get_posted_text("remove")))

    def _store(self, name: str) -> None:
        if "remove" not in self.request.POST and not self.get_posted_text("value"):
            raise ValidationError(_("Enter a value."))
        value = "" if "remove" in self.request.POST else self.get_posted_text("value")
        secrets.store_member_credential(name, value, by=self.actor)
        self.list_with_it(need.server for need in list_required_credentials(self.actor) if value and need.name == name)

    def _begin(self, server: Server) -> HttpResponse:
        way, client = build_oauth_settings(server)
        connection.close()
        client = client or asyncio.run(oauth.register_client(way, callback_of(server), server.oauth_scope))
        pkce, state = PKCEParameters.generate(), get_random_string(32)
        begun = msgspec.json.encode(_Begun(server.address, client, pkce.code_verifier))
        self.request.session[f"connecting {server}"] = keyring.seal(begun, f"connecting:{state}").hex()
        return redirect(client.build_authorization_url(callback_of(server), state, pkce.code_challenge))


class Callback(_AccountPage):
    def get(self, request: HttpRequest, slug: str) -> HttpResponse:
        return self.attempt(lambda: self._finish(self.server(slug)))

    def _finish(self, server: Server) -> None:
        told, sealed = self.request.GET, self.request.session.pop(f"connecting {server}", "")
        try:
            begun = msgspec.json.decode(
                keyring.unseal(bytes.fromhex(sealed), f"connecting:{told.get('state')}"), type=_Begun
            )
        except (InvalidTag, Key.DoesNotExist):
            raise ValidationError(_("This sign-in has expired. Start it again.")) from None
        client = begun.client
        is_from_issuer = not client.issuer or issuers_match(told.get("iss", client.issuer), client.issuer)
        if "code" not in told or not is_from_issuer or begun.address != server.address:
            raise ValidationError(_("The account was not connected (%(why)s).") % {"why": told.get("error", "-")[:80]})
        grant = {"grant_type": "authorization_code", "code": told["code"], "code_verifier": begun.verifier}
        way, configured = build_oauth_settings(server)
        connection.close()
        tokens = asyncio.run(oauth.fetch_tokens(way, client, grant | {"redirect_uri": callback_of(server)}))
        server_accounts.connect_account(server, replace(tokens, client=None if configured else client), by=self.actor)
        self.list_with_it([server])
