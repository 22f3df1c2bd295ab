"""The open connections to one server."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from mcp.shared.exceptions import MCPError

from mcpcenter.policy.types import Json
from mcpcenter.upstream.connections.backoff import Backoff
from mcpcenter.upstream.connections.connection import Connection, PoolContext
from mcpcenter.upstream.connections.handshake import HandshakeResult
from mcpcenter.upstream.endpoint import Endpoint, Transport
from mcpcenter.upstream.errors import ErrorCause, UpstreamError
from mcpcenter.upstream.networking.http_client import HttpClient
from mcpcenter.upstream.request import Owner, Relay, UpstreamRequest

IDLE_SECONDS = 600
PASSING_TROUBLES = (ErrorCause.UNREACHABLE, ErrorCause.DISCONNECTED, ErrorCause.EXITED, ErrorCause.HTTP_STATUS)
OWN_TROUBLES = (ErrorCause.NO_HOME, ErrorCause.OLD_PROCESS)  # These are about one member's files.


class ConnectionPool:
    """Each owner has a connection of its own, so that none sees another's state."""

    def __init__(
        self,
        endpoint: Endpoint,
        standing: Callable[[Owner], Relay] = lambda owner: Relay(),
        login: Callable[[Endpoint, Owner], Endpoint] = lambda endpoint, owner: endpoint,
    ) -> None:
        self._login = login
        self.endpoint = endpoint
        self.context = PoolContext(endpoint, HttpClient(endpoint))
        self.slots = asyncio.Semaphore(endpoint.concurrency)
        self._standing = standing
        self._is_shared = endpoint.shared
        self._by_owner: dict[Owner, Connection] = {}
        self._alive: set[Connection] = set()
        self._chores: dict[Connection, asyncio.Task[None]] = {}
        self._outages = Backoff(tolerated=2)
        # By owner, so that a caller who crashes the server holds up nobody else.
        self._crashes: dict[Owner, Backoff] = defaultdict(lambda: Backoff(tolerated=1))

    @property
    def size(self) -> int:
        return len(self._by_owner)

    @property
    def is_busy(self) -> bool:
        return any(connection.conversation.is_busy for connection in self._alive)

    async def request(self, errand: UpstreamRequest) -> Json:
        retries, resends, reached = self.endpoint.retries if errand.may_retry else 0, 1, False
        while True:
            try:
                return await self._request_once(errand)
            except UpstreamError as failure:
                failure.may_have_run = reached = reached or failure.may_have_run
                if failure.cause is ErrorCause.SESSION_LOST and resends:
                    resends -= 1  # The server turned it away unread, so sending it again repeats nothing.
                elif failure.cause in PASSING_TROUBLES and retries and not failure.is_from_backoff:
                    retries -= 1
                    await asyncio.sleep(0.2 * 2 ** (self.endpoint.retries - retries))
                else:
                    raise

    async def connect(self, errand: UpstreamRequest) -> HandshakeResult:
        connection, number = await self._enter(errand)
        connection.conversation.leave(number)
        return connection.conversation.terms

    async def _request_once(self, errand: UpstreamRequest) -> Json:
        connection, number = await self._enter(errand)
        try:
            async with asyncio.timeout(self.endpoint.timeout):
                result = await connection.request(errand, number)
        except TimeoutError:
            self._start_chore(connection, self._close_if_hung(connection))
            raise UpstreamError(ErrorCause.TIMEOUT, f"{self.endpoint.timeout:g}", may_have_run=True) from None
        except UpstreamError as failure:
            self._note(failure, connection, errand.owner)
            raise
        finally:
            connection.conversation.leave(number)
            connection.idle_since = time.monotonic()
        self._outages.record_success()
        self._crashes.pop(errand.owner, None)
        return result

    def _note(self, failure: UpstreamError, connection: Connection, owner: Owner) -> None:
        if failure.cause is ErrorCause.SESSION_LOST:
            connection.close()
            self.context.probe = True  # It may have come back as another version.
        elif failure.cause is ErrorCause.EXITED:
            self._crashes[owner].record_failure(failure)
        elif failure.cause in (ErrorCause.UNREACHABLE, ErrorCause.NO_SUCH_NAME, ErrorCause.TLS):
            self._outages.record_failure(failure)

    async def _enter(self, errand: UpstreamRequest, *, again: bool = True) -> tuple[Connection, int]:
        """An open connection, on which the caller counts as busy until it leaves."""
        if again:
            self._check_pauses(errand.owner)
        connection = self._connection(errand.owner, errand.relay.capabilities)
        number = connection.conversation.enter(errand.relay)
        try:
            terms = await connection.wait_until_open()
        except BaseException as error:
            connection.conversation.leave(number)
            if not isinstance(error, UpstreamError):
                raise
            # An old server may die of the probe, and one that was old may have been upgraded.
            suspect = (
                (ErrorCause.EXITED, ErrorCause.DISCONNECTED)
                if connection.probed
                else (ErrorCause.NO_HANDSHAKE, ErrorCause.HTTP_STATUS)
            )
            if again and error.cause in suspect:
                self.context.probe = not connection.probed
                return await self._enter(errand, again=False)
            self._note_opening(error, errand.owner)
            raise
        self.context.probe = terms.stateless
        is_alike_for_all = (
            terms.stateless and self.endpoint.transport is Transport.HTTP and not self.endpoint.has_member_credentials
        )
        self._is_shared = self.endpoint.shared or is_alike_for_all
        return connection, number

    def _check_pauses(self, owner: Owner) -> None:
        self._outages.raise_if_paused()
        if owner in self._crashes:
            self._crashes[owner].raise_if_paused()

    def _note_opening(self, failure: UpstreamError, owner: Owner) -> None:
        """One member's bad credential must hold up nobody else, nor that member once it is renewed."""
        if not self.endpoint.has_member_credentials and failure.cause not in OWN_TROUBLES:
            self._outages.record_failure(failure)
        elif failure.cause is not ErrorCause.UNAUTHORIZED:
            self._crashes[owner].record_failure(failure)

    def _grounds_for(self, owner: Owner) -> PoolContext:
        if self.endpoint.has_credentials:
            own = self._login(self.endpoint, owner)
            return replace(self.context, endpoint=own, network=HttpClient(own))
        if self.endpoint.transport is Transport.STDIO:
            return replace(self.context, endpoint=self._login(self.endpoint, owner))
        return self.context

    def _is_outdated(self, connection: Connection) -> bool:
        if not self.endpoint.has_credentials:
            return False
        try:
            return connection.endpoint != self._login(self.endpoint, connection.owner)
        except UpstreamError:  # Its token has ended, or the server's settings have changed.
            return True

    def _connection(self, owner: Owner, capabilities: Json) -> Connection:
        owner = None if self._is_shared else owner
        before = self._by_owner.get(owner)
        if before and self._is_outdated(before):
            del self._by_owner[owner]  # It is closed once its calls have ended.
            before = None
        if before and not before.closed and (before.conversation.is_busy or not before.lacks(capabilities)):
            return before
        if before is None and self.size >= self.endpoint.max_sessions:
            idle = [connection for connection in self._by_owner.values() if not connection.conversation.is_busy]
            if not idle:
                raise UpstreamError(ErrorCause.FULL, self.endpoint.max_sessions)
            before = self._by_owner.pop(min(idle, key=lambda connection: connection.idle_since).owner)
        if before:
            before.close()
        # What a shared session asks cannot be told apart by member, so it is offered nothing to ask.
        declared = {} if self.endpoint.shared else capabilities
        opening = self._by_owner[owner] = Connection(
            self._grounds_for(owner), owner, declared, self._standing(owner), before
        )
        self._alive.add(opening)
        opening.life.add_done_callback(lambda _: self._forget(opening))
        return opening

    def _forget(self, connection: Connection) -> None:
        self._alive.discard(connection)
        if self._by_owner.get(connection.owner) is connection:
            del self._by_owner[connection.owner]

    def _start_chore(self, connection: Connection, work: Coroutine[Any, Any, None]) -> None:
        if connection in self._chores:
            work.close()
        else:
            self._chores[connection] = asyncio.create_task(work)
            self._chores[connection].add_done_callback(lambda _: self._chores.pop(connection))

    async def _close_if_hung(self, connection: Connection) -> None:
        if not await connection.answers_ping() and not connection.conversation.is_busy:
            connection.close()

    def maintain(self, watched: Mapping[Owner, set[str]], is_live: Callable[[Owner], bool]) -> None:
        """Close what is idle or ownerless, and keep each owner subscribed to just what it watches."""
        if self._is_shared and watched:
            watched = {None: set().union(*watched.values())}
        for owner in watched.keys() - self._by_owner.keys():
            if self.size < self.endpoint.max_sessions:
                with suppress(UpstreamError):
                    self._check_pauses(owner)
                    self._connection(owner, self._standing(owner).capabilities)
        for connection in self._alive if self.endpoint.has_credentials else ():
            if not connection.conversation.is_busy and self._is_outdated(connection):
                connection.close()
        for owner, connection in self._by_owner.items():
            uris = frozenset(watched.get(owner, ()))
            is_unused = not uris and time.monotonic() - connection.idle_since > IDLE_SECONDS
            if not connection.conversation.is_busy and (is_unused or not is_live(owner)):
                connection.close()
            elif uris != connection.subscriptions.uris:
                self._start_chore(connection, self._subscribe(connection, uris))

    async def _subscribe(self, connection: Connection, uris: frozenset[str]) -> None:
        try:
            await connection.wait_until_open()
            await connection.subscriptions.set(uris)
        except UpstreamError as failure:
            self._note_opening(failure, connection.owner)
        except (MCPError, TimeoutError):
            pass

    async def notify(self, owner: Owner, method: str) -> None:
        """Pass on a host's notification, if it has a session here."""
        with suppress(UpstreamError):
            if (connection := self._by_owner.get(owner)) and not (await connection.wait_until_open()).stateless:
                await connection.conversation.dispatcher.notify(method, None)

    def close_idle(self) -> None:
        for connection in self._alive:
            if not connection.conversation.is_busy:
                connection.close()

    async def close(self) -> None:
        for chore in self._chores.values():
            chore.cancel()
        for connection in self._alive:
            connection.close()
        if self._alive:
            await asyncio.wait([connection.life for connection in self._alive])
        await self.context.network.close()
