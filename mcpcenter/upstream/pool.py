"""The open connections to one server."""

import asyncio
import time
from collections.abc import Hashable, Mapping

from mcpcenter.policy.words import Json
from mcpcenter.upstream.connection import Connection
from mcpcenter.upstream.endpoint import Endpoint, Transport
from mcpcenter.upstream.failure import Cause, Failure
from mcpcenter.upstream.network import Network

IDLE_SECONDS = 600


class Pool:
    """Each owner has a connection of its own, so that none sees another's state."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self._network = None if endpoint.transport is Transport.STDIO else Network(endpoint)
        self._by_owner: dict[Hashable, Connection] = {}
        self._alive: set[Connection] = set()

    async def request(self, owner: Hashable, method: str, params: Json, headers: Mapping[str, str]) -> Json:
        try:
            return await self._request_once(owner, method, params, headers)
        except Failure as failure:
            if failure.cause is not Cause.SESSION_LOST:
                raise
        # The server turned the request away unread, so sending it again repeats nothing.
        return await self._request_once(owner, method, params, headers)

    async def _request_once(self, owner: Hashable, method: str, params: Json, headers: Mapping[str, str]) -> Json:
        connection = self.connection(owner)
        connection.users += 1
        try:
            await connection.terms()
            async with asyncio.timeout(self.endpoint.timeout):
                return await connection.request(method, params, headers)
        except TimeoutError:
            raise Failure(Cause.TIMEOUT, f"{self.endpoint.timeout:g}", reached=True) from None
        except Failure as failure:
            if failure.cause is Cause.SESSION_LOST:
                connection.close()
            raise
        finally:
            connection.users -= 1
            connection.idle_since = time.monotonic()

    def connection(self, owner: Hashable) -> Connection:
        connection = self._by_owner.get(owner)
        if connection is None or connection.closed:
            opening = connection = self._by_owner[owner] = Connection(self.endpoint, self._network, probe=True)
            self._alive.add(opening)
            opening.life.add_done_callback(lambda _: self._forget(owner, opening))
        return connection

    def _forget(self, owner: Hashable, connection: Connection) -> None:
        self._alive.discard(connection)
        if self._by_owner.get(owner) is connection:
            del self._by_owner[owner]

    @property
    def is_busy(self) -> bool:
        return any(connection.users for connection in self._alive)

    def close_idle(self) -> None:
        for connection in self._alive:
            if not connection.users and time.monotonic() - connection.idle_since > IDLE_SECONDS:
                connection.close()

    async def close(self) -> None:
        for connection in self._alive:
            connection.close()
        if self._alive:
            await asyncio.wait([connection.life for connection in self._alive])
        if self._network:
            await self._network.close()
