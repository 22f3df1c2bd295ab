"""The open connections to one server."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from mcp.shared.exceptions import MCPError

from mcpcenter.policy.words import Json
from mcpcenter.upstream.backoff import Backoff
from mcpcenter.upstream.connection import Connection, Grounds
from mcpcenter.upstream.endpoint import Endpoint, Transport
from mcpcenter.upstream.errand import Errand, Owner, Relay
from mcpcenter.upstream.failure import Cause, Failure
from mcpcenter.upstream.handshake import Terms
from mcpcenter.upstream.network import Network

IDLE_SECONDS = 600
PASSING_TROUBLES = (Cause.UNREACHABLE, Cause.DISCONNECTED, Cause.EXITED, Cause.HTTP_STATUS)
OWN_TROUBLES = (Cause.NO_HOME, Cause.OLD_PROCESS)  # These are about one member's files.


class Pool:
    """Each owner has a connection of its own, so that none sees another's state."""

    def __init__(
        self,
        endpoint: Endpoint,
        standing: Callable[[Owner], Relay] = lambda owner: Relay(),
        login: Callable[[Endpoint, Owner], Endpoint] = lambda endpoint, owner: endpoint,
    ) -> None:
        self._login = login
        self.endpoint = endpoint
        self.grounds = Grounds(endpoint, Network(endpoint))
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

    async def request(self, errand: Errand) -> Json:
        retries, resends, reached = self.endpoint.retries if errand.may_repeat else 0, 1, False
        while True:
            try:
                return await self._request_once(errand)
            except Failure as failure:
                failure.reached = reached = reached or failure.reached
                if failure.cause is Cause.SESSION_LOST and resends:
                    resends -= 1  # The server turned it away unread, so sending it again repeats nothing.
                elif failure.cause in PASSING_TROUBLES and retries and not failure.remembered:
                    retries -= 1
                    await asyncio.sleep(0.2 * 2 ** (self.endpoint.retries - retries))
                else:
                    raise

    async def terms(self, errand: Errand) -> Terms:
        connection, number = await self._enter(errand)
        connection.conversation.leave(number)
        return connection.conversation.terms

    async def _request_once(self, errand: Errand) -> Json:
        connection, number = await self._enter(errand)
        try:
            async with asyncio.timeout(self.endpoint.timeout):
                result = await connection.request(errand, number)
        except TimeoutError:
            self._start_chore(connection, self._close_if_hung(connection))
            raise Failure(Cause.TIMEOUT, f"{self.endpoint.timeout:g}", reached=True) from None
        except Failure as failure:
            self._note(failure, connection, errand.owner)
            raise
        finally:
            connection.conversation.leave(number)
            connection.idle_since = time.monotonic()
        self._outages.succeed()
        self._crashes.pop(errand.owner, None)
        return result

    def _note(self, failure: Failure, connection: Connection, owner: Owner) -> None:
        if failure.cause is Cause.SESSION_LOST:
            connection.close()
            self.grounds.probe = True  # It may have come back as another version.
        elif failure.cause is Cause.EXITED:
            self._crashes[owner].fail(failure)
        elif failure.cause in (Cause.UNREACHABLE, Cause.NO_SUCH_NAME, Cause.TLS):
            self._outages.fail(failure)

    async def _enter(self, errand: Errand, *, again: bool = True) -> tuple[Connection, int]:
        """An open connection, on which the caller counts as busy until it leaves."""
        if again:
            self._check_pauses(errand.owner)
        connection = self._connection(errand.owner, errand.relay.capabilities)
        number = connection.conversation.enter(errand.relay)
        try:
            terms = await connection.terms()
        except BaseException as error:
            connection.conversation.leave(number)
            if not isinstance(error, Failure):
                raise
            # An old server may die of the probe, and one that was old may have been upgraded.
            suspect = (
                (Cause.EXITED, Cause.DISCONNECTED) if connection.probed else (Cause.NO_HANDSHAKE, Cause.HTTP_STATUS)
            )
            if again and error.cause in suspect:
                self.grounds.probe = not connection.probed
                return await self._enter(errand, again=False)
            self._note_opening(error, errand.owner)
            raise
        self.grounds.probe = terms.stateless
        is_alike_for_all = terms.stateless and self.endpoint.transport is Transport.HTTP and not self.endpoint.personal
        self._is_shared = self.endpoint.shared or is_alike_for_all
        return connection, number

    def _check_pauses(self, owner: Owner) -> None:
        self._outages.check()
        if owner in self._crashes:
            self._crashes[owner].check()

    def _note_opening(self, failure: Failure, owner: Owner) -> None:
        """One member's bad credential must hold up nobody else, nor that member once it is renewed."""
        if not self.endpoint.personal and failure.cause not in OWN_TROUBLES:
            self._outages.fail(failure)
        elif failure.cause is not Cause.UNAUTHORIZED:
            self._crashes[owner].fail(failure)

    def _grounds_for(self, owner: Owner) -> Grounds:
        if self.endpoint.has_logins:
            own = self._login(self.endpoint, owner)
            return replace(self.grounds, endpoint=own, network=Network(own))
        if self.endpoint.transport is Transport.STDIO:
            return replace(self.grounds, endpoint=self._login(self.endpoint, owner))
        return self.grounds

    def _is_outdated(self, connection: Connection) -> bool:
        if not self.endpoint.has_logins:
            return False
        try:
            return connection.endpoint != self._login(self.endpoint, connection.owner)
        except Failure:  # Its token has ended, or the server's settings have changed.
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
                raise Failure(Cause.FULL, self.endpoint.max_sessions)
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

    def tend(self, watched: Mapping[Owner, set[str]], is_live: Callable[[Owner], bool]) -> None:
        """Close what is idle or ownerless, and keep each owner subscribed to just what it watches."""
        if self._is_shared and watched:
            watched = {None: set().union(*watched.values())}
        for owner in watched.keys() - self._by_owner.keys():
            if self.size < self.endpoint.max_sessions:
                with suppress(Failure):
                    self._check_pauses(owner)
                    self._connection(owner, self._standing(owner).capabilities)
        for connection in self._alive if self.endpoint.has_logins else ():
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
            await connection.terms()
            await connection.subscriptions.set(uris)
        except Failure as failure:
            self._note_opening(failure, connection.owner)
        except (MCPError, TimeoutError):
            pass

    async def tell(self, owner: Owner, method: str) -> None:
        """Pass on a host's notification, if it has a session here."""
        with suppress(Failure):
            if (connection := self._by_owner.get(owner)) and not (await connection.terms()).stateless:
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
        await self.grounds.network.close()
