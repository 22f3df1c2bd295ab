"""Keeps this process's connection pool for each server, and replaces it when the server's settings change."""

import asyncio
from collections.abc import Callable, Mapping
from functools import partial

from mcpcenter.actions.servers import health_records
from mcpcenter.calls.runtime.database import DatabaseThreads
from mcpcenter.policy.decide import find_token_error
from mcpcenter.queries.policy_snapshot.snapshot import CenterSnapshot, build_facts
from mcpcenter.upstream.connection_owner import ConnectionOwner, OwnerKind
from mcpcenter.upstream.connections.pool import ConnectionPool
from mcpcenter.upstream.endpoint import Endpoint
from mcpcenter.upstream.request import Relay


class ServerPools:
    """Holds the current pool of each server, and the outdated pools whose calls have not yet ended."""

    def __init__(
        self,
        build_default_relay: Callable[[str, ConnectionOwner], Relay],
        build_owner_endpoint: Callable[[Endpoint, ConnectionOwner], Endpoint],
    ) -> None:
        self._build_default_relay = build_default_relay
        self._build_owner_endpoint = build_owner_endpoint
        self._current: dict[str, ConnectionPool] = {}
        self._outdated: list[ConnectionPool] = []
        self._reported_activity: dict[str, tuple[int, str]] = {}

    def get_pool(self, endpoint: Endpoint) -> ConnectionPool:
        """Return the server's pool, which is a new one if its endpoint has changed."""
        pool = self._current.get(endpoint.slug)
        if pool is None or (pool.endpoint is not endpoint and pool.endpoint != endpoint):
            if pool:
                self._outdated.append(pool)
            build_default_relay = partial(self._build_default_relay, endpoint.slug)
            pool = ConnectionPool(endpoint, build_default_relay, self._build_owner_endpoint)
            self._current[endpoint.slug] = pool
        pool.endpoint = endpoint  # So that the next comparison is by identity, which is faster.
        return pool

    async def notify_all(self, owner: ConnectionOwner, method: str) -> None:
        """Pass on a host's notification to each server with which it has a session."""
        await asyncio.gather(*(pool.notify(owner, method) for pool in self._current.values()))

    async def maintain(
        self, snapshot: CenterSnapshot, watched_uris: Mapping[str, Mapping[ConnectionOwner, set[str]]]
    ) -> None:
        """Close what is no longer needed, and subscribe to the watched resources, which are by server and owner."""
        for slug, pool in list(self._current.items()):
            if pool.endpoint != snapshot.endpoints.get(slug):
                self._outdated.append(self._current.pop(slug))
        is_active = partial(_is_owner_active, snapshot)
        for slug in (self._current.keys() | watched_uris.keys()) & snapshot.endpoints.keys():
            self.get_pool(snapshot.endpoints[slug]).maintain(watched_uris.get(slug, {}), is_active)
        for pool in self._outdated:
            pool.close_idle()  # A member gets a new package only once their old processes have ended.
        unused = [pool for pool in self._outdated if not pool.is_busy]
        await asyncio.gather(*(pool.close() for pool in unused))
        self._outdated = [pool for pool in self._outdated if pool not in unused]

    async def report_activity(self, snapshot: CenterSnapshot, database: DatabaseThreads) -> None:
        """Store each server's number of sessions and latest output for its page, if they have changed."""
        for slug, pool in list(self._current.items()):
            sessions = pool.size
            # What one member's process prints may hold their credential.
            output = "" if pool.endpoint.has_member_credentials else pool.context.output.text
            has_changed = self._reported_activity.get(slug) != (sessions, output)
            if has_changed and pool.endpoint == snapshot.endpoints.get(slug):
                masked_output = snapshot.get_masker(slug, None).mask_text(output)
                await database(health_records.save_activity, slug, sessions, masked_output)
                self._reported_activity[slug] = sessions, output

    async def close(self) -> None:
        await asyncio.gather(*(pool.close() for pool in [*self._current.values(), *self._outdated]))


def _is_owner_active(snapshot: CenterSnapshot, owner: ConnectionOwner) -> bool:
    """Return False for an owner that is a token which can no longer be used."""
    if owner.kind is not OwnerKind.TOKEN:
        return True
    return not find_token_error(snapshot, snapshot.tokens.get(owner.id), build_facts())
