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
from mcpcenter.actions import accounts, secrets
from mcpcenter.calls.discovery.discover import discover
from mcpcenter.console.pages.base import Page
from mcpcenter.models import Server
from mcpcenter.queries.access import may
from mcpcenter.queries.credentials import needs
from mcpcenter.queries.endpoints import oauth_way
from mcpcenter.queries.wording import failure_text
from mcpcenter.upstream import oauth
from mcpcenter.upstream.failure import Failure
from mcpcenter.upstream.oauth_values import Client


class _Begun(msgspec.Struct):
    address: str
    client: Client
    verifier: str


def callback_of(server: Server) -> str:
    """One for each server, so that no authorization server can pass for another."""
    return settings.PUBLIC_URL + reverse("admin:account_callback", args=[server.slug])


class _AccountPage(Page):
    def server(self, slug: str) -> Server:
        for need in needs(self.actor):
            if need.server.slug == slug and not need.name:
                return need.server
        raise Http404

    def attempt(self, work: Callable[[], HttpResponse | None]) -> HttpResponse:
        try:
            return work() or redirect("admin:credentials")
        except ValidationError as refusal:
            messages.error(self.request, " ".join(refusal.messages))
        except Failure as failure:
            messages.error(self.request, failure_text(failure.cause, failure.detail))
        return redirect("admin:credentials")

    def list_with_it(self, servers: Iterable[Server]) -> None:
        """A server's tools are listed with its owner's credential, so there may be some to review now."""
        discover([server for server in servers if may(self.actor, "discover", server)], by=self.actor)


class Credentials(_AccountPage):
    template = "console/credentials.html"

    def get(self, request: HttpRequest) -> HttpResponse:
        return self.render(_("My credentials"), needs=needs(self.actor))

    def post(self, request: HttpRequest) -> HttpResponse:
        if slug := self.typed("connect"):
            return self.attempt(lambda: self._begin(self.server(slug)))
        if slug := self.typed("disconnect"):
            return self.attempt(lambda: accounts.disconnect(self.server(slug), by=self.actor))
        return self.attempt(lambda: self._store(self.typed("credential") or self.typed("remove")))

    def _store(self, name: str) -> None:
        if "remove" not in self.request.POST and not self.typed("value"):
            raise ValidationError(_("Enter a value."))
        value = "" if "remove" in self.request.POST else self.typed("value")
        secrets.store_own(name, value, by=self.actor)
        self.list_with_it(need.server for need in needs(self.actor) if value and need.name == name)

    def _begin(self, server: Server) -> HttpResponse:
        way, client = oauth_way(server)
        connection.close()
        client = client or asyncio.run(oauth.register(way, callback_of(server), server.oauth_scope))
        pkce, state = PKCEParameters.generate(), get_random_string(32)
        begun = msgspec.json.encode(_Begun(server.address, client, pkce.code_verifier))
        self.request.session[f"connecting {server}"] = keyring.seal(begun, f"connecting:{state}").hex()
        return redirect(client.sign_in_url(callback_of(server), state, pkce.code_challenge))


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
        way, configured = oauth_way(server)
        connection.close()
        tokens = asyncio.run(oauth.fetch_tokens(way, client, grant | {"redirect_uri": callback_of(server)}))
        accounts.connect(server, replace(tokens, client=None if configured else client), by=self.actor)
        self.list_with_it([server])
