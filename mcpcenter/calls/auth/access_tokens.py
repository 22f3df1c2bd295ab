"""The access token of one account at a server, renewed once however many callers and processes need it."""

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
from mcpcenter.upstream.networking.oauth_types import OAuthTokens

POLL_SECONDS = 0.05


class AccessTokenSource:
    def __init__(self, account_id: int, database: DatabaseThreads) -> None:
        self.masker = Masker()
        self._account_id, self._database = account_id, database
        self._tokens = OAuthTokens()
        self._renewal: asyncio.Task[None] | None = None

    async def __call__(self, rejected: str = "") -> str:
        """Given the token that the server has just refused, it gets another."""
        if not _is_good(self._tokens, rejected):
            if self._renewal is None or self._renewal.done():
                self._renewal = asyncio.create_task(self._renew(rejected))
            await asyncio.shield(self._renewal)  # A caller who leaves must not lose the new refresh token.
        return self._tokens.access

    async def _renew(self, rejected: str) -> None:
        while account := await self._database(server_accounts.find_account, self._account_id):
            tokens = await self._database(account.reveal_tokens)
            if not _is_good(tokens, rejected):
                if not await self._database(server_accounts.claim_renewal, account):
                    await asyncio.sleep(POLL_SECONDS)
                    continue
                tokens = await self._fetch(account, tokens, rejected)
            self.masker, self._tokens = Masker([tokens.access, self._tokens.access]), tokens
            return
        raise UpstreamError(ErrorCause.UNAUTHORIZED, 401)

    async def _fetch(self, account: Account, tokens: OAuthTokens, rejected: str) -> OAuthTokens:
        try:
            way, client = await self._database(build_oauth_settings, account.server)
            if (client := tokens.client or client) is None or (account.member_id and not tokens.refresh):
                raise UpstreamError(ErrorCause.UNAUTHORIZED, 401)
            grant = {"grant_type": "refresh_token", "refresh_token": tokens.refresh}
            if account.member_id is None:
                grant = {"grant_type": "client_credentials"} | ({"scope": client.scope} if client.scope else {})
            tokens = replace(await fetch_tokens(way, client, grant), client=tokens.client)
        except UpstreamError:
            if tokens.access == rejected or time.time() >= tokens.expires_at:
                raise
            tokens = replace(tokens, renew_at=min(time.time() + 10, tokens.expires_at))  # It works a little longer.
        finally:
            await self._database(server_accounts.finish_renewal, account, tokens)
        return tokens


def _is_good(tokens: OAuthTokens, rejected: str) -> bool:
    return time.time() < tokens.renew_at and tokens.access != rejected


class AccessTokenMasker(Masker):
    """Also masks the token that the account has at the moment."""

    def __init__(self, fixed: Masker, bearer: AccessTokenSource) -> None:
        self._fixed, self._bearer = fixed, bearer

    def mask_text(self, text: str) -> str:
        return self._bearer.masker.mask_text(self._fixed.mask_text(text))

    def mask_message(self, message: Json, encoded: bytes | None = None) -> Json:
        return self._bearer.masker.mask_message(self._fixed.mask_message(message, encoded), encoded)

    def mask_value(self, value: Any, encoded: bytes | None = None) -> Any:
        return self._bearer.masker.mask_value(self._fixed.mask_value(value, encoded), encoded)
