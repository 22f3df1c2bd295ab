"""Keeps the open connections to one server, and handles their timeouts, retries and limits."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from mcp.shared.exceptions import MCPError

from mcpcenter.policy.types import Json
from mcpcenter.upstream.connection_owner import SHARED_OWNER, ConnectionOwner
from mcpcenter.upstream.connections.backoff import TOLERATED_OWNER_FAILURES, TOLERATED_SERVER_FAILURES, Backoff
from mcpcenter.upstream.connections.connection import Connection, PoolContext
from mcpcenter.upstream.connections.handshake import HandshakeResult
from mcpcenter.upstream.endpoint import Endpoint, Transport
from mcpcenter.upstream.errors import ErrorCause, UpstreamError
from mcpcenter.upstream.networking.http_client import HttpClient
from mcpcenter.upstream.request import Relay, UpstreamRequest

IDLE_SECONDS = 600
TRANSIENT_CAUSES = (ErrorCause.UNREACHABLE, ErrorCause.DISCONNECTED, ErrorCause.EXITED, ErrorCause.HTTP_STATUS)
OUTAGE_CAUSES = (ErrorCause.UNREACHABLE, ErrorCause.NO_SUCH_NAME, ErrorCause.TLS)
MEMBER_FILE_CAUSES = (ErrorCause.NO_HOME, ErrorCause.OLD_PROCESS)


class ConnectionPool:
    """Gives each owner a connection of its own to one server, so that none sees another's state."""

    def __init__(
        self,
        endpoint: Endpoint,
        build_default_relay: Callable[[ConnectionOwner], Relay] = lambda owner: Relay(),
        build_owner_endpoint: Callable[[Endpoint, ConnectionOwner], Endpoint] = lambda endpoint, owner: endpoint,
    ) -> None:
        """Create a pool without connections.

        `build_default_relay` returns the relay for what an owner's connection receives outside any request.
        `build_owner_endpoint` adds an owner's credentials and home to the endpoint.
        """
        self.endpoint = endpoint
        self.context = PoolContext(endpoint, HttpClient(endpoint))
        self.slots = asyncio.Semaphore(endpoint.concurrency)
        self._build_default_relay = build_default_relay
        self._build_owner_endpoint = build_owner_endpoint
        self._is_shared = endpoint.shared
        self._by_owner: dict[ConnectionOwner, Connection] = {}
        self._connections: set[Connection] = set()  # Also those that were replaced, until they have ended.
        self._background_tasks: dict[Connection, asyncio.Task[None]] = {}
        self._server_backoff = Backoff(TOLERATED_SERVER_FAILURES)
        # These are by owner, so that a caller who crashes the server holds up nobody else.
        self._owner_backoffs: dict[ConnectionOwner, Backoff] = defaultdict(lambda: Backoff(TOLERATED_OWNER_FAILURES))

    @property
    def size(self) -> int:
        """Return how many owners have a connection."""
        return len(self._by_owner)

    @property
    def is_busy(self) -> bool:
        return any(connection.is_busy for connection in self._connections)

    async def request(self, request: UpstreamRequest) -> Json:
        """Send a request on its owner's connection, with the retries that it allows, and return its result."""
        retries_left = self.endpoint.retries if request.may_retry else 0
        may_resend = True
        may_have_run = False
        while True:
            try:
                return await self._request_once(request)
            except UpstreamError as error:
                may_have_run = may_have_run or error.may_have_run
                error.may_have_run = may_have_run
                if error.cause is ErrorCause.SESSION_LOST and may_resend:
                    may_resend = False  # The server rejected it unread, so sending it again repeats nothing.
                elif error.cause in TRANSIENT_CAUSES and retries_left and not error.is_from_backoff:
                    retries_left -= 1
                    await asyncio.sleep(0.2 * 2 ** (self.endpoint.retries - retries_left))
                else:
                    raise

    async def connect(self, request: UpstreamRequest) -> HandshakeResult:
        """Open the connection that a request would use, without sending it, and return the handshake's result."""
        connection, number = await self._acquire(request)
        connection.router.unregister(number)
        return connection.router.handshake

    async def notify(self, owner: ConnectionOwner, method: str) -> None:
        """Pass on a host's notification, if the host has a session with the server."""
        connection = self._by_owner.get(owner)
        if connection is None:
            return
        with suppress(UpstreamError):
            handshake = await connection.wait_until_open()
            if not handshake.is_stateless:
                await connection.router.dispatcher.notify(method, None)

    def maintain(
        self, watched_uris: Mapping[ConnectionOwner, set[str]], is_active: Callable[[ConnectionOwner], bool]
    ) -> None:
        """Close connections that are idle or whose owner is gone, and subscribe each owner to just what it watches."""
        if self._is_shared and watched_uris:
            watched_uris = {SHARED_OWNER: set().union(*watched_uris.values())}
        for owner in watched_uris.keys() - self._by_owner.keys():
            if self.size < self.endpoint.max_sessions:
                with suppress(UpstreamError):
                    self._raise_if_paused(owner)
                    self._get_or_open(owner, self._build_default_relay(owner).capabilities)
        if self.endpoint.has_credentials:
            for connection in self._connections:
                if not connection.is_busy and self._has_outdated_credentials(connection):
                    connection.close()
        for owner, connection in self._by_owner.items():
            uris = frozenset(watched_uris.get(owner, ()))
            is_unused = not uris and time.monotonic() - connection.idle_since > IDLE_SECONDS
            if not connection.is_busy and (is_unused or not is_active(owner)):
                connection.close()
            elif uris != connection.subscriptions.uris:
                self._start_background_task(connection, self._subscribe(connection, uris))

    def close_idle(self) -> None:
        """Close every connection on which no request is running."""
        for connection in self._connections:
            if not connection.is_busy:
                connection.close()

    async def close(self) -> None:
        """Close every connection, and wait until all have ended."""
        for task in self._background_tasks.values():
            task.cancel()
        for connection in self._connections:
            connection.close()
        if self._connections:
            await asyncio.wait([connection.task for connection in self._connections])
        await self.context.http_client.close()

    async def _request_once(self, request: UpstreamRequest) -> Json:
        connection, number = await self._acquire(request)
        try:
            async with asyncio.timeout(self.endpoint.timeout):
                result = await connection.request(request, number)
        except TimeoutError:
            self._start_background_task(connection, self._close_if_hung(connection))
            raise UpstreamError(ErrorCause.TIMEOUT, f"{self.endpoint.timeout:g}", may_have_run=True) from None
        except UpstreamError as error:
            self._record_request_error(error, connection, request.owner)
            raise
        finally:
            connection.router.unregister(number)
            connection.idle_since = time.monotonic()
        self._server_backoff.record_success()
        self._owner_backoffs.pop(request.owner, None)
        return result

    async def _acquire(self, request: UpstreamRequest, *, is_first_try: bool = True) -> tuple[Connection, int]:
        """Return an open connection, and the request's number on it. The caller must unregister that number."""
        if is_first_try:
            self._raise_if_paused(request.owner)
        connection = self._get_or_open(request.owner, request.relay.capabilities)
        number = connection.router.register(request.relay)
        try:
            handshake = await connection.wait_until_open()
        except BaseException as error:
            connection.router.unregister(number)
            if not isinstance(error, UpstreamError):
                raise
            if is_first_try and _suggests_other_handshake(error, probed=connection.probed):
                self.context.probe = not connection.probed
                return await self._acquire(request, is_first_try=False)
            self._record_opening_error(error, request.owner)
            raise
        is_stateless = handshake.is_stateless
        self.context.probe = is_stateless
        is_same_for_all = (
            is_stateless and self.endpoint.transport is Transport.HTTP and not self.endpoint.has_member_credentials
        )
        self._is_shared = self.endpoint.shared or is_same_for_all
        return connection, number

    def _raise_if_paused(self, owner: ConnectionOwner) -> None:
        self._server_backoff.raise_if_paused()
        if owner in self._owner_backoffs:
            self._owner_backoffs[owner].raise_if_paused()

    def _record_request_error(self, error: UpstreamError, connection: Connection, owner: ConnectionOwner) -> None:
        if error.cause is ErrorCause.SESSION_LOST:
            connection.close()
            self.context.probe = True  # The server may have come back with another protocol version.
        elif error.cause is ErrorCause.EXITED:
            self._owner_backoffs[owner].record_failure(error)
        elif error.cause in OUTAGE_CAUSES:
            self._server_backoff.record_failure(error)

    def _record_opening_error(self, error: UpstreamError, owner: ConnectionOwner) -> None:
        # One member's bad credential must hold up nobody else, nor that member once it is renewed.
        if not self.endpoint.has_member_credentials and error.cause not in MEMBER_FILE_CAUSES:
            self._server_backoff.record_failure(error)
        elif error.cause is not ErrorCause.UNAUTHORIZED:
            self._owner_backoffs[owner].record_failure(error)

    def _get_or_open(self, owner: ConnectionOwner, capabilities: Json) -> Connection:
        """Return the owner's connection if it can still be used, and otherwise start to open a new one."""
        if self._is_shared:
            owner = SHARED_OWNER
        previous = self._by_owner.get(owner)
        if previous and self.endpoint.has_credentials and self._has_outdated_credentials(previous):
            del self._by_owner[owner]  # `maintain` closes it once its calls have ended.
            previous = None
        if previous and not previous.closed and (previous.is_busy or not previous.must_reopen_for(capabilities)):
            return previous
        if previous is None and self.size >= self.endpoint.max_sessions:
            previous = self._evict_longest_idle()
        if previous:
            previous.close()
        if self.endpoint.shared:  # What a shared session asks cannot be told apart by member, so it may ask nothing.
            capabilities = {}
        context = self._build_owner_context(owner)
        connection = Connection(context, owner, capabilities, self._build_default_relay(owner), previous)
        self._by_owner[owner] = connection
        self._connections.add(connection)
        connection.task.add_done_callback(lambda _: self._forget(connection))
        return connection

    def _evict_longest_idle(self) -> Connection:
        """Take the connection that has been idle for longest from its owner, and return it."""
        idle = [connection for connection in self._by_owner.values() if not connection.is_busy]
        if not idle:
            raise UpstreamError(ErrorCause.FULL, self.endpoint.max_sessions)
        longest_idle = min(idle, key=lambda connection: connection.idle_since)
        return self._by_owner.pop(longest_idle.owner)

    def _build_owner_context(self, owner: ConnectionOwner) -> PoolContext:
        if self.endpoint.has_credentials:
            endpoint = self._build_owner_endpoint(self.endpoint, owner)
            return replace(self.context, endpoint=endpoint, http_client=HttpClient(endpoint))
        if self.endpoint.transport is Transport.STDIO:
            return replace(self.context, endpoint=self._build_owner_endpoint(self.endpoint, owner))
        return self.context

    def _has_outdated_credentials(self, connection: Connection) -> bool:
        try:
            return connection.endpoint != self._build_owner_endpoint(self.endpoint, connection.owner)
        except UpstreamError:  # Its token has ended, or the server's settings have changed.
            return True

    def _forget(self, connection: Connection) -> None:
        self._connections.discard(connection)
        if self._by_owner.get(connection.owner) is connection:
            del self._by_owner[connection.owner]

    def _start_background_task(self, connection: Connection, work: Coroutine[Any, Any, None]) -> None:
        """Run `work` in a task, unless the connection already has one."""
        if connection in self._background_tasks:
            work.close()
            return
        task = asyncio.create_task(work)
        self._background_tasks[connection] = task
        task.add_done_callback(lambda _: self._background_tasks.pop(connection))

    async def _close_if_hung(self, connection: Connection) -> None:
        if not await connection.answers_ping() and not connection.is_busy:
            connection.close()

    async def _subscribe(self, connection: Connection, uris: frozenset[str]) -> None:
        try:
            await connection.wait_until_open()
            await connection.subscriptions.update(uris)
        except UpstreamError as error:
            self._record_opening_error(error, connection.owner)
        except (MCPError, TimeoutError):
            pass


def _suggests_other_handshake(error: UpstreamError, *, probed: bool) -> bool:
    """Return whether a handshake that failed may succeed with the opposite choice of probing."""
    if probed:  # An older server may crash on the probe.
        return error.cause in (ErrorCause.EXITED, ErrorCause.DISCONNECTED)
    return error.cause in (ErrorCause.NO_HANDSHAKE, ErrorCause.HTTP_STATUS)  # The server may have been upgraded.
