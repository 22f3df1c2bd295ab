"""Which credentials and home each owner's connection has, and what becomes of the credentials that a server refuses."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from cachetools import LRUCache
from django.db import Error

from mcpcenter.actions.credentials import server_accounts
from mcpcenter.calls.auth.access_tokens import AccessTokenMasker, AccessTokenSource
from mcpcenter.calls.runtime.database import DatabaseThreads
from mcpcenter.calls.runtime.policy_watcher import PolicyWatcher
from mcpcenter.policy.masks.masker import Masker
from mcpcenter.queries.policy_snapshot.snapshot import CenterSnapshot
from mcpcenter.upstream.endpoint import SHARED_HOME, Endpoint, Transport, format_member_home_name
from mcpcenter.upstream.errors import ErrorCause, UpstreamError
from mcpcenter.upstream.request import Owner

MAX_CACHED_ACCOUNTS = 100_000


class UpstreamCredentials:
    def __init__(self, watcher: PolicyWatcher, database: DatabaseThreads, check: Callable[[str], None]) -> None:
        self._watcher, self._database, self._check = watcher, database, check
        self._bearers: LRUCache[int, AccessTokenSource] = LRUCache(MAX_CACHED_ACCOUNTS)
        self._is_refused: dict[tuple[str, int], bool] = {}

    def _bearer(self, snapshot: CenterSnapshot, slug: str, member_id: int | None) -> AccessTokenSource | None:
        account_id = snapshot.get_account_id(slug, member_id)
        if account_id is None:
            return None
        return self._bearers.get(account_id) or self._bearers.setdefault(
            account_id, AccessTokenSource(account_id, self._database)
        )

    def build_endpoint(self, shared: Endpoint, owner: Owner) -> Endpoint:
        snapshot = self._watcher.snapshot
        member_id = snapshot.get_owner_member_id(owner)
        own = self._with_credentials(snapshot, shared, member_id) if shared.has_credentials else shared
        if shared.transport is not Transport.STDIO:
            return own
        if owner is None:
            return replace(own, home_name=SHARED_HOME)
        if member_id is None:
            raise UpstreamError(ErrorCause.DISCONNECTED, "its token has ended")
        return replace(own, home_name=format_member_home_name(member_id))

    def _with_credentials(self, snapshot: CenterSnapshot, shared: Endpoint, member_id: int | None) -> Endpoint:
        if snapshot.endpoints.get(shared.slug) != shared:  # The credentials may be those for another address by now.
            raise UpstreamError(ErrorCause.DISCONNECTED, "its settings changed")
        own = snapshot.get_endpoint(shared.slug, member_id)
        return (
            replace(own, get_access_token=bearer) if (bearer := self._bearer(snapshot, shared.slug, member_id)) else own
        )

    def build_masker(self, snapshot: CenterSnapshot, slug: str, member_id: int | None) -> Masker:
        fixed, bearer = snapshot.get_masker(slug, member_id), self._bearer(snapshot, slug, member_id)
        return AccessTokenMasker(fixed, bearer) if bearer else fixed

    async def record_credential_status(self, endpoint: Endpoint, member_id: int, *, is_refused: bool) -> None:
        if not endpoint.has_member_credentials:
            self._check(endpoint.slug)
        elif is_refused or self._is_refused.get((endpoint.slug, member_id), True):
            self._is_refused[endpoint.slug, member_id] = is_refused
            with suppress(Error):
                await self._database(server_accounts.set_credential_refused, endpoint.slug, member_id, is_refused)
