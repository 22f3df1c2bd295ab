"""Authenticates hosts at the gateway, by a token of the center or an OAuth access token."""

import re
import time
from contextlib import suppress
from dataclasses import replace

from cachetools import TTLCache

from audit.log import Entry
from mcpcenter.actions.people import tokens
from mcpcenter.calls.call import CallerRejected, Origin
from mcpcenter.calls.caller_events import describe_request
from mcpcenter.calls.language import activate_member_language
from mcpcenter.calls.runtime.batch_commit import LogUnavailable
from mcpcenter.calls.runtime.core import Runtime
from mcpcenter.models.tokens import hash_token
from mcpcenter.policy.decide import find_caller_error
from mcpcenter.policy.decision import Caller, Reason, ReasonCode
from mcpcenter.policy.gateway_addresses import ROOT_ADDRESS
from mcpcenter.policy.masks.masker import CENTER_TOKEN
from mcpcenter.policy.snapshot import Token
from mcpcenter.queries.auth.oauth_tokens import OAuthAccess, find_oauth_access
from mcpcenter.queries.policy_snapshot.snapshot import CenterSnapshot, build_facts

TOKEN_PATTERN = re.compile(CENTER_TOKEN)
MAX_CACHED_TOKENS = 100_000
MAX_ROLE_LENGTH = 64


class HostAuthenticator:
    """Finds the member behind a host's token, and records which tokens connect and which are rejected."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._used_token_ids: set[int] = set()
        self._recently_connected: TTLCache[int | None, bool] = TTLCache(MAX_CACHED_TOKENS, ttl=3600)
        self._oauth_by_hash: TTLCache[str, OAuthAccess] = TTLCache(MAX_CACHED_TOKENS, ttl=60)

    async def authenticate(self, authorization: str, address: re.Match[str], origin: Origin) -> Caller:
        """Return the caller, or raise `CallerRejected`.

        This reads the cached policy. Whatever the host then asks for checks it again, against the committed policy.
        """
        token, oauth = await self._find_token(parse_bearer_token(authorization))
        snapshot = self._runtime.policy.snapshot
        activate_member_language(snapshot, token.member_id if token else None)
        if token is None:
            raise await self.reject(None, explain_unknown_token(authorization), origin)
        caller = Caller(token.member_id, token.id, address["role"], bool(address["local"]))
        if oauth and (caller.is_local or oauth.path not in (ROOT_ADDRESS, address[0].rstrip("/"))):
            raise await self.reject(caller, ReasonCode.TOKEN_ELSEWHERE, origin)
        if oauth and oauth.expires <= time.time():
            raise CallerRejected(
                Reason(ReasonCode.TOKEN_EXPIRED)
            )  # Not recorded: its host renews it, as it does every hour.
        in_any_role = replace(caller, role=None) if caller.role else caller
        if find_caller_error(snapshot, in_any_role, build_facts()):
            await self.revalidate(in_any_role, origin)
        self._used_token_ids.add(token.id)
        return caller

    async def _find_token(self, text: str) -> tuple[Token | None, OAuthAccess | None]:
        """Return the token with this text, or the one behind it and its grant if it is an OAuth access token."""
        snapshot = self._runtime.policy.snapshot
        token_hash = hash_token(text)
        if token := snapshot.tokens_by_hash.get(token_hash):
            return token, None
        oauth = self._oauth_by_hash.get(token_hash)
        if oauth is None and TOKEN_PATTERN.fullmatch(text):
            oauth = await self._runtime.database(find_oauth_access, token_hash)
            if oauth:
                self._oauth_by_hash[token_hash] = oauth
            snapshot = await self._runtime.policy.refresh()  # The token may have been issued a moment ago.
        if oauth:
            return snapshot.tokens.get(oauth.token_id), oauth
        return snapshot.tokens_by_hash.get(token_hash), None

    async def check_role(self, caller: Caller, origin: Origin) -> None:
        """Reject a host that has come to the address of a role which its member does not hold."""
        if caller.role and find_caller_error(self._runtime.policy.snapshot, caller, build_facts()):
            await self.revalidate(caller, origin)

    async def revalidate(self, caller: Caller, origin: Origin) -> CenterSnapshot:
        """Return the committed policy, or raise `CallerRejected` if the caller is not valid under it."""
        snapshot = await self._runtime.policy.refresh()
        if code := find_caller_error(snapshot, caller, build_facts()):
            raise await self.reject(caller, code, origin)
        return snapshot

    async def reject(self, caller: Caller | None, code: ReasonCode, origin: Origin) -> CallerRejected:
        """Record that a token was refused, and return the exception to raise."""
        details = {}
        if caller and code is ReasonCode.NOT_IN_ROLE:
            details["role"] = (caller.role or "")[:MAX_ROLE_LENGTH]
        fields = describe_request(self._runtime.policy.snapshot, caller, origin)
        await self._runtime.refusals.record("token.refused", fields | {"reason": code, "details": details})
        return CallerRejected(Reason(code, details))

    async def record_connection(self, caller: Caller, origin: Origin) -> None:
        """Record that a host has connected, at most once an hour, since some hosts connect anew for every call."""
        if caller.token_id in self._recently_connected:
            return
        self._recently_connected[caller.token_id] = True
        fields = describe_request(self._runtime.policy.snapshot, caller, origin) | {"role": caller.role}
        with suppress(LogUnavailable):
            await self._runtime.audit.append(Entry("token.connected", fields))

    async def save_token_use(self) -> None:
        """Store the time of last use of the tokens that were used since this was last called."""
        used = self._used_token_ids
        self._used_token_ids = set()
        if used:
            await self._runtime.database(tokens.mark_used, used)


def parse_bearer_token(authorization: str) -> str:
    """Return the token in an Authorization header, or "" if it has another scheme."""
    scheme, _, token = authorization.partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def explain_unknown_token(authorization: str) -> ReasonCode:
    """Return the reason for rejecting an Authorization header that names no known token."""
    return ReasonCode.TOKEN_UNKNOWN if parse_bearer_token(authorization) else ReasonCode.TOKEN_MISSING
