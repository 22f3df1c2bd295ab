"""Runs one session with a server, or one process of it, from its opening to its end."""

import asyncio
import contextvars
import time
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field

from mcp.shared.exceptions import ConnectionClosedError, MCPError

from mcpcenter.policy.types import Json
from mcpcenter.upstream.connection_owner import SHARED_OWNER, ConnectionOwner
from mcpcenter.upstream.connections.handshake import HandshakeResult, perform_handshake
from mcpcenter.upstream.connections.message_router import MessageRouter
from mcpcenter.upstream.connections.subscriptions import Subscriptions
from mcpcenter.upstream.endpoint import Endpoint, Transport
from mcpcenter.upstream.errors import ErrorCause, UpstreamError
from mcpcenter.upstream.networking.http_client import HttpClient
from mcpcenter.upstream.packages import installer
from mcpcenter.upstream.processes.output import OutputBuffer
from mcpcenter.upstream.request import Relay, UpstreamRequest
from mcpcenter.upstream.transports import legacy_sse, stdio, streamable_http
from mcpcenter.upstream.transports.streams import Dispatcher, MessageStreams

START_SECONDS = {Transport.HTTP: 15, Transport.SSE: 15, Transport.STDIO: 60}
PING_SECONDS = 5


@dataclass(slots=True)
class PoolContext:
    """Holds what the connections to one server share."""

    endpoint: Endpoint
    http_client: HttpClient
    output: OutputBuffer = field(default_factory=OutputBuffer)
    # Whether to try a stateless protocol version first. Some older servers crash on that request.
    probe: bool = True


class Connection:
    """Runs one session or process in a task of its own. It starts to open as soon as it is created."""

    def __init__(
        self,
        context: PoolContext,
        owner: ConnectionOwner,
        capabilities: Json,
        default_relay: Relay,
        predecessor: "Connection | None",
    ) -> None:
        """Declare `capabilities` to the server, once `predecessor`, which this one replaces, has ended."""
        self.owner = owner
        self.endpoint = context.endpoint
        self.probed = context.probe
        self.idle_since = time.monotonic()
        self.closed = False
        self.router = MessageRouter(default_relay, is_shared=owner == SHARED_OWNER)
        self.subscriptions = Subscriptions(self.router)
        self._capabilities = capabilities
        self._context = context
        self._output = OutputBuffer()
        self._streams = MessageStreams()
        self._open_result: asyncio.Future[HandshakeResult | UpstreamError] = asyncio.get_running_loop().create_future()
        self._start_timeout = asyncio.timeout(None)
        self._handshake_task: asyncio.Task[None] | None = None
        self.task = asyncio.create_task(self._run(predecessor), context=contextvars.Context())

    @property
    def is_busy(self) -> bool:
        """Return whether any request is using the connection, or waiting for it to open."""
        return self.router.is_busy

    async def wait_until_open(self) -> HandshakeResult:
        """Return the result of the handshake, or raise the error that kept the connection from opening."""
        result = self._open_result.result() if self._open_result.done() else await asyncio.shield(self._open_result)
        if isinstance(result, UpstreamError):
            raise UpstreamError(result.cause, result.detail)
        return result

    def must_reopen_for(self, capabilities: Json) -> bool:
        """Return whether a host has capabilities that were not declared, since a session declares them only once."""
        if capabilities.keys() <= self._capabilities.keys() or self.owner == SHARED_OWNER:
            return False
        if not self._open_result.done():
            return False
        result = self._open_result.result()
        return isinstance(result, HandshakeResult) and not result.is_stateless

    def close(self) -> None:
        """Start to close the connection. `task` ends once it is closed."""
        if not self.closed:
            self.closed = True
            asyncio.get_running_loop().call_soon(self.task.cancel)

    async def request(self, request: UpstreamRequest, number: int) -> Json:
        """Send a request, which the router has registered under `number`, and return its result."""
        if self.closed:
            raise UpstreamError(ErrorCause.SESSION_LOST)
        try:
            if request.method == "resources/subscribe":
                await self.subscriptions.update(self.subscriptions.uris | {request.params["uri"]})
                return {}
            return await self.router.request(request, number)
        except ConnectionClosedError:
            error = self._build_closing_error()
            raise UpstreamError(error.cause, error.detail, may_have_run=True) from None

    async def answers_ping(self) -> bool:
        """Return whether the server still responds in time."""
        method = "server/discover" if self.router.handshake.is_stateless else "ping"
        try:
            await asyncio.wait_for(self.router.send(method, {}, Relay()), PING_SECONDS)
        except (TimeoutError, UpstreamError, ConnectionClosedError):
            return False
        except MCPError:
            pass  # An error is an answer too.
        return True

    def started(self, value: None = None) -> None:
        """Start the handshake. The dispatcher calls this, as its `task_status`, once it can send."""
        self._handshake_task = asyncio.create_task(self._run_handshake())

    def _open_transport(self) -> AbstractAsyncContextManager[Dispatcher]:
        if self.endpoint.transport is Transport.STDIO:
            return stdio.connect(self.endpoint, self._streams, self._record_output)
        if self.endpoint.transport is Transport.HTTP:
            return streamable_http.connect(self._context.http_client, self._streams)
        return legacy_sse.connect(self._context.http_client, self._streams)

    async def _run(self, predecessor: "Connection | None") -> None:
        """Open the transport, and dispatch its messages until it ends or this task is cancelled."""
        start_seconds = START_SECONDS[self.endpoint.transport]
        try:
            if predecessor:
                await asyncio.wait([predecessor.task])
            if self.endpoint.missing_secret:
                raise UpstreamError(ErrorCause.MISSING_SECRET, self.endpoint.missing_secret)
            if self.endpoint.transport is Transport.STDIO:
                await installer.ensure_installed(self.endpoint)
            self._start_timeout = asyncio.timeout(start_seconds)
            async with self._start_timeout, self._open_transport() as dispatcher:
                await self._dispatch(dispatcher)
        except UpstreamError as error:
            self._set_open_result(error)
        except TimeoutError:
            self._set_open_result(UpstreamError(ErrorCause.NO_HANDSHAKE, f"no answer in {start_seconds} s"))
        finally:
            self.closed = True
            self._set_open_result(self._build_closing_error())
            if self.endpoint.has_credentials:  # The sockets are then this connection's alone.
                await self._context.http_client.close()

    async def _dispatch(self, dispatcher: Dispatcher) -> None:
        router = self.router
        router.dispatcher = dispatcher
        try:
            await dispatcher.run(
                router.handle_request, router.ignore_notification, router.handle_notification, task_status=self
            )
        finally:
            self.closed = True
            self.subscriptions.stop()
            if self._handshake_task:
                self._handshake_task.cancel()

    async def _run_handshake(self) -> None:
        try:
            handshake = await perform_handshake(self.router.dispatcher, self._capabilities, probe=self.probed)
        except ConnectionClosedError:
            self._set_open_result(self._build_closing_error())
        except UpstreamError as error:
            self._set_open_result(error)
        except (MCPError, RuntimeError, ValueError) as error:
            self._set_open_result(UpstreamError(ErrorCause.NO_HANDSHAKE, str(error)[:300]))
        else:
            self.router.handshake = handshake
            self._start_timeout.reschedule(None)
            self.subscriptions.start()
            self._set_open_result(handshake)
            return
        self.close()

    def _set_open_result(self, result: HandshakeResult | UpstreamError) -> None:
        """Wake those who wait for the connection to open. Only the first result counts."""
        if not self._open_result.done():
            self._open_result.set_result(result)

    def _build_closing_error(self) -> UpstreamError:
        """Return why the connection ended. For a process that exited, the detail is what it printed."""
        error = self._streams.error or UpstreamError(ErrorCause.DISCONNECTED, "closed")
        if error.cause is ErrorCause.EXITED:
            return UpstreamError(ErrorCause.EXITED, self._output.text)
        return error

    def _record_output(self, chunk: bytes) -> None:
        self._output.add(chunk)
        self._context.output.add(chunk)
