"""Which credentials and home each owner's connection has, and what becomes of the credentials that a server refuses."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from cachetools import LRUCache
from django.db import Error

from mcpcenter.actions import accounts
from mcpcenter.calls.auth.access_tokens import Bearer, WithBearer
from mcpcenter.calls.runtime.database import DatabaseThreads
from mcpcenter.calls.runtime.policy_watcher import PolicyWatcher
from mcpcenter.policy.masking import Masker
from mcpcenter.queries.snapshot import Snapshot
from mcpcenter.upstream.endpoint import SHARED_HOME, Endpoint, Transport, member_home
from mcpcenter.upstream.errand import Owner
from mcpcenter.upstream.failure import Cause, Failure

MOST_BEARERS = 100_000


class Logins:
    def __init__(self, watcher: PolicyWatcher, database: DatabaseThreads, check: Callable[[str], None]) -> None:
        self._watcher, self._database, self._check = watcher, database, check
        self._bearers: LRUCache[int, Bearer] = LRUCache(MOST_BEARERS)
        self._is_refused: dict[tuple[str, int], bool] = {}

    def _bearer(self, snapshot: Snapshot, slug: str, member_id: int | None) -> Bearer | None:
        account_id = snapshot.account_for(slug, member_id)
        if account_id is None:
            return None
        return self._bearers.get(account_id) or self._bearers.setdefault(account_id, Bearer(account_id, self._database))

    def endpoint(self, shared: Endpoint, owner: Owner) -> Endpoint:
        snapshot = self._watcher.snapshot
        member_id = snapshot.member_behind(owner)
        own = self._with_credentials(snapshot, shared, member_id) if shared.has_logins else shared
        if shared.transport is not Transport.STDIO:
            return own
        if owner is None:
            return replace(own, home_name=SHARED_HOME)
        if member_id is None:
            raise Failure(Cause.DISCONNECTED, "its token has ended")
        return replace(own, home_name=member_home(member_id))

    def _with_credentials(self, snapshot: Snapshot, shared: Endpoint, member_id: int | None) -> Endpoint:
        if snapshot.endpoints.get(shared.slug) != shared:  # The credentials may be those for another address by now.
            raise Failure(Cause.DISCONNECTED, "its settings changed")
        own = snapshot.endpoint_for(shared.slug, member_id)
        return replace(own, bearer=bearer) if (bearer := self._bearer(snapshot, shared.slug, member_id)) else own

    def masker(self, snapshot: Snapshot, slug: str, member_id: int | None) -> Masker:
        fixed, bearer = snapshot.masker_for(slug, member_id), self._bearer(snapshot, slug, member_id)
        return WithBearer(fixed, bearer) if bearer else fixed

    async def note(self, endpoint: Endpoint, member_id: int, *, is_refused: bool) -> None:
        if not endpoint.personal:
            self._check(endpoint.slug)
        elif is_refused or self._is_refused.get((endpoint.slug, member_id), True):
            self._is_refused[endpoint.slug, member_id] = is_refused
            with suppress(Error):
                await self._database(accounts.note_refusal, endpoint.slug, member_id, is_refused)
