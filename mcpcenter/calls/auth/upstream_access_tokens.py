"""Keeps an account's OAuth access token for a server, and renews it once however many callers and processes need it."""

import asyncio
import time
from typing import Any

from msgspec.structs import replace

from mcpcenter.actions.credentials import server_accounts
from mcpcenter.calls.runtime.database import DatabaseThreads
from mcpcenter.models import Account
from mcpcenter.policy.masks.masker import Masker
from mcpcenter.policy.types import Json
from mcpcenter.queries.servers.endpoints import build_oauth_settings
from mcpcenter.upstream.errors import ErrorCause, UpstreamError
from mcpcenter.upstream.networking.oauth import fetch_tokens
from mcpcenter.upstream.networking.oauth_types import OAuthClient, OAuthTokens

POLL_SECONDS = 0.05
RETRY_SECONDS = 10


class AccessTokenSource:
    """Returns one account's access token when it is called, after renewing it if need be."""

    def __init__(self, account_id: int, database: DatabaseThreads) -> None:
        self.masker = Masker()  # It masks the current token and the one before.
        self._account_id = account_id
        self._database = database
        self._tokens = OAuthTokens()
        self._renewal: asyncio.Task[None] | None = None

    async def __call__(self, rejected: str = "") -> str:
        """Return an access token other than `rejected`, which is one that the server has just refused."""
        if not _is_usable(self._tokens, rejected):
            if self._renewal is None or self._renewal.done():
                self._renewal = asyncio.create_task(self._renew(rejected))
            await asyncio.shield(self._renewal)  # A caller who leaves must not lose the new refresh token.
        return self._tokens.access

    async def _renew(self, rejected: str) -> None:
        """Load the stored tokens. If they are not usable, fetch new ones, or wait for the process that is doing so."""
        while account := await self._database(server_accounts.find_account, self._account_id):
            tokens = await self._database(account.reveal_tokens)
            if not _is_usable(tokens, rejected):
                if not await self._database(server_accounts.claim_renewal, account):
                    await asyncio.sleep(POLL_SECONDS)
                    continue
                tokens = await self._fetch_and_store(account, tokens, rejected)
            self.masker = Masker([tokens.access, self._tokens.access])
            self._tokens = tokens
            return
        raise UpstreamError(ErrorCause.UNAUTHORIZED, 401)

    async def _fetch_and_store(self, account: Account, tokens: OAuthTokens, rejected: str) -> OAuthTokens:
        """Return new tokens or, if none can be had, the old ones for as long as they still work."""
        try:
            endpoint, configured_client = await self._database(build_oauth_settings, account.server)
            client = tokens.client or configured_client
            if client is None or (account.member_id and not tokens.refresh):
                raise UpstreamError(ErrorCause.UNAUTHORIZED, 401)
            new_tokens = await fetch_tokens(endpoint, client, _build_grant(account, client, tokens))
            tokens = replace(new_tokens, client=tokens.client)
        except UpstreamError:
            if tokens.access == rejected or time.time() >= tokens.expires_at:
                raise
            tokens = replace(tokens, renew_at=min(time.time() + RETRY_SECONDS, tokens.expires_at))
        finally:
            await self._database(server_accounts.finish_renewal, account, tokens)
        return tokens


def _build_grant(account: Account, client: OAuthClient, tokens: OAuthTokens) -> dict[str, str]:
    """Return a refresh grant for a member's account, and a client credentials grant for the center's own."""
    if account.member_id is not None:
        return {"grant_type": "refresh_token", "refresh_token": tokens.refresh}
    grant = {"grant_type": "client_credentials"}
    if client.scope:
        grant["scope"] = client.scope
    return grant


def _is_usable(tokens: OAuthTokens, rejected: str) -> bool:
    return time.time() < tokens.renew_at and tokens.access != rejected


class AccessTokenMasker(Masker):
    """Masks what another masker does, and also the access token that an account has at the moment."""

    def __init__(self, masker: Masker, token_source: AccessTokenSource) -> None:
        self._masker = masker
        self._token_source = token_source

    def mask_text(self, text: str) -> str:
        return self._token_source.masker.mask_text(self._masker.mask_text(text))

    def mask_message(self, message: Json, encoded: bytes | None = None) -> Json:
        return self._token_source.masker.mask_message(self._masker.mask_message(message, encoded), encoded)

    def mask_value(self, value: Any, encoded: bytes | None = None) -> Any:
        return self._token_source.masker.mask_value(self._masker.mask_value(value, encoded), encoded)
