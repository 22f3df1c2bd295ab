"""The access token of one account at a server, renewed once however many callers and processes need it."""

import asyncio
import time
from typing import Any

from msgspec.structs import replace

from mcpcenter.actions import accounts
from mcpcenter.calls.runtime.database import DatabaseThreads
from mcpcenter.models import Account
from mcpcenter.policy.masking import Masker
from mcpcenter.policy.words import Json
from mcpcenter.queries.endpoints import oauth_way
from mcpcenter.upstream.failure import Cause, Failure
from mcpcenter.upstream.oauth import fetch_tokens
from mcpcenter.upstream.oauth_values import Tokens

POLL_SECONDS = 0.05


class Bearer:
    def __init__(self, account_id: int, database: DatabaseThreads) -> None:
        self.masker = Masker()
        self._account_id, self._database = account_id, database
        self._tokens = Tokens()
        self._renewal: asyncio.Task[None] | None = None

    async def __call__(self, rejected: str = "") -> str:
        """Given the token that the server has just refused, it gets another."""
        if not _is_good(self._tokens, rejected):
            if self._renewal is None or self._renewal.done():
                self._renewal = asyncio.create_task(self._renew(rejected))
            await asyncio.shield(self._renewal)  # A caller who leaves must not lose the new refresh token.
        return self._tokens.access

    async def _renew(self, rejected: str) -> None:
        while account := await self._database(accounts.load, self._account_id):
            tokens = await self._database(account.tokens)
            if not _is_good(tokens, rejected):
                if not await self._database(accounts.claim_renewal, account):
                    await asyncio.sleep(POLL_SECONDS)
                    continue
                tokens = await self._fetch(account, tokens, rejected)
            self.masker, self._tokens = Masker([tokens.access, self._tokens.access]), tokens
            return
        raise Failure(Cause.UNAUTHORIZED, 401)

    async def _fetch(self, account: Account, tokens: Tokens, rejected: str) -> Tokens:
        try:
            way, client = await self._database(oauth_way, account.server)
            if (client := tokens.client or client) is None or (account.member_id and not tokens.refresh):
                raise Failure(Cause.UNAUTHORIZED, 401)
            grant = {"grant_type": "refresh_token", "refresh_token": tokens.refresh}
            if account.member_id is None:
                grant = {"grant_type": "client_credentials"} | ({"scope": client.scope} if client.scope else {})
            tokens = replace(await fetch_tokens(way, client, grant), client=tokens.client)
        except Failure:
            if tokens.access == rejected or time.time() >= tokens.expires_at:
                raise
            tokens = replace(tokens, renew_at=min(time.time() + 10, tokens.expires_at))  # It works a little longer.
        finally:
            await self._database(accounts.end_renewal, account, tokens)
        return tokens


def _is_good(tokens: Tokens, rejected: str) -> bool:
    return time.time() < tokens.renew_at and tokens.access != rejected


class WithBearer(Masker):
    """Also masks the token that the account has at the moment."""

    def __init__(self, fixed: Masker, bearer: Bearer) -> None:
        self._fixed, self._bearer = fixed, bearer

    def text(self, text: str) -> str:
        return self._bearer.masker.text(self._fixed.text(text))

    def message(self, message: Json, encoded: bytes | None = None) -> Json:
        return self._bearer.masker.message(self._fixed.message(message, encoded), encoded)

    def value(self, value: Any, encoded: bytes | None = None) -> Any:
        return self._bearer.masker.value(self._fixed.value(value, encoded), encoded)
