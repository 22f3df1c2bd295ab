"""This process's connections to all servers."""

import asyncio
from collections.abc import Callable, Mapping
from functools import partial

from mcpcenter.actions.servers import health_records
from mcpcenter.calls.runtime.database import DatabaseThreads
from mcpcenter.policy.decide import find_token_error
from mcpcenter.queries.policy_snapshot.snapshot import CenterSnapshot, build_facts
from mcpcenter.upstream.connections.pool import ConnectionPool
from mcpcenter.upstream.endpoint import Endpoint
from mcpcenter.upstream.request import Owner, Relay


class ServerPools:
    def __init__(self, standing: Callable[[str, Owner], Relay], login: Callable[[Endpoint, Owner], Endpoint]) -> None:
        self._standing, self._login = standing, login
        self._current: dict[str, ConnectionPool] = {}
        self._outdated: list[ConnectionPool] = []
        self._reported: dict[str, tuple[int, str]] = {}

    def get_pool(self, endpoint: Endpoint) -> ConnectionPool:
        pool = self._current.get(endpoint.slug)
        if pool is None or (pool.endpoint is not endpoint and pool.endpoint != endpoint):
            if pool:
                self._outdated.append(pool)
            pool = self._current[endpoint.slug] = ConnectionPool(
                endpoint, partial(self._standing, endpoint.slug), self._login
            )
        pool.endpoint = endpoint  # So that the next look is by identity.
        return pool

    async def notify_all(self, owner: Owner, method: str) -> None:
        await asyncio.gather(*(pool.notify(owner, method) for pool in self._current.values()))

    async def maintain(self, snapshot: CenterSnapshot, watched: Mapping[str, Mapping[Owner, set[str]]]) -> None:
        def is_live(owner: Owner) -> bool:
            return (
                owner is None or owner < 0 or not find_token_error(snapshot, snapshot.tokens.get(owner), build_facts())
            )

        for slug in [slug for slug, pool in self._current.items() if pool.endpoint != snapshot.endpoints.get(slug)]:
            self._outdated.append(self._current.pop(slug))
        for slug in (self._current.keys() | watched.keys()) & snapshot.endpoints.keys():
            self.get_pool(snapshot.endpoints[slug]).maintain(watched.get(slug, {}), is_live)
        for pool in self._outdated:
            pool.close_idle()  # A member gets a new package only once their old processes have ended.
        unused = [pool for pool in self._outdated if not pool.is_busy]
        await asyncio.gather(*(pool.close() for pool in unused))
        self._outdated = [pool for pool in self._outdated if pool not in unused]

    async def report_activity(self, snapshot: CenterSnapshot, database: DatabaseThreads) -> None:
        for slug, pool in list(self._current.items()):
            # What one member's process prints may hold their credential.
            activity = pool.size, "" if pool.endpoint.has_member_credentials else pool.context.output.text
            if self._reported.get(slug) != activity and pool.endpoint == snapshot.endpoints.get(slug):
                await database(
                    health_records.save_activity,
                    slug,
                    activity[0],
                    snapshot.get_masker(slug, None).mask_text(activity[1]),
                )
                self._reported[slug] = activity

    async def close(self) -> None:
        await asyncio.gather(*(pool.close() for pool in [*self._current.values(), *self._outdated]))
