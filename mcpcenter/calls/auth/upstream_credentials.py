"""Gives each connection its owner's credentials and home, and records the credentials that a server refuses."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from cachetools import LRUCache
from django.db import Error

from mcpcenter.actions.credentials import server_accounts
from mcpcenter.calls.auth.upstream_access_tokens import AccessTokenMasker, AccessTokenSource
from mcpcenter.calls.runtime.database import DatabaseThreads
from mcpcenter.calls.runtime.policy_watcher import PolicyWatcher
from mcpcenter.policy.masks.masker import Masker
from mcpcenter.queries.policy_snapshot.snapshot import CenterSnapshot
from mcpcenter.upstream.connection_owner import SHARED_OWNER, ConnectionOwner
from mcpcenter.upstream.endpoint import SHARED_HOME, Endpoint, Transport, format_member_home_name
from mcpcenter.upstream.errors import ErrorCause, UpstreamError

MAX_CACHED_ACCOUNTS = 100_000


class UpstreamCredentials:
    """Supplies the credentials with which this process reaches servers, and the maskers that keep them secret."""

    def __init__(self, watcher: PolicyWatcher, database: DatabaseThreads, request_check: Callable[[str], None]) -> None:
        self._watcher = watcher
        self._database = database
        self._request_check = request_check
        self._token_sources: LRUCache[int, AccessTokenSource] = LRUCache(MAX_CACHED_ACCOUNTS)
        self._is_refused: dict[tuple[str, int], bool] = {}  # What was last stored, by server and member.

    def build_endpoint(self, server_endpoint: Endpoint, owner: ConnectionOwner) -> Endpoint:
        """Return the server's endpoint with the owner's credentials and, for a process, the owner's home."""
        snapshot = self._watcher.snapshot
        member_id = snapshot.get_owner_member_id(owner)
        endpoint = server_endpoint
        if endpoint.has_credentials:
            endpoint = self._add_credentials(snapshot, endpoint, member_id)
        if endpoint.transport is not Transport.STDIO:
            return endpoint
        if owner == SHARED_OWNER:
            return replace(endpoint, home_name=SHARED_HOME)
        if member_id is None:
            raise UpstreamError(ErrorCause.DISCONNECTED, "its token has ended")
        return replace(endpoint, home_name=format_member_home_name(member_id))

    def build_masker(self, snapshot: CenterSnapshot, slug: str, member_id: int | None) -> Masker:
        """Return the masker for what a server sends to a member, which also masks the current access token."""
        masker = snapshot.get_masker(slug, member_id)
        token_source = self._find_token_source(snapshot, slug, member_id)
        return AccessTokenMasker(masker, token_source) if token_source else masker

    async def record_credential_status(self, endpoint: Endpoint, member_id: int, *, is_refused: bool) -> None:
        """Store whether a server accepts a member's own credential. For a shared one, have the server checked."""
        if not endpoint.has_member_credentials:
            self._request_check(endpoint.slug)
        elif is_refused or self._is_refused.get((endpoint.slug, member_id), True):
            self._is_refused[endpoint.slug, member_id] = is_refused
            with suppress(Error):
                await self._database(server_accounts.set_credential_refused, endpoint.slug, member_id, is_refused)

    def _add_credentials(self, snapshot: CenterSnapshot, server_endpoint: Endpoint, member_id: int | None) -> Endpoint:
        slug = server_endpoint.slug
        if snapshot.endpoints.get(slug) != server_endpoint:  # The credentials may be those for another address by now.
            raise UpstreamError(ErrorCause.DISCONNECTED, "its settings changed")
        endpoint = snapshot.get_endpoint(slug, member_id)
        token_source = self._find_token_source(snapshot, slug, member_id)
        return replace(endpoint, get_access_token=token_source) if token_source else endpoint

    def _find_token_source(
        self, snapshot: CenterSnapshot, slug: str, member_id: int | None
    ) -> AccessTokenSource | None:
        """Return the source of the OAuth tokens with which a member reaches a server, or None without an account."""
        account_id = snapshot.get_account_id(slug, member_id)
        if account_id is None:
            return None
        if account_id not in self._token_sources:
            self._token_sources[account_id] = AccessTokenSource(account_id, self._database)
        return self._token_sources[account_id]
