"""One session with a server, or one process of it, from its opening to its end."""

import asyncio
import contextvars
import time
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field

from mcp.shared.exceptions import ConnectionClosedError, MCPError

from mcpcenter.policy.types import Json
from mcpcenter.upstream.connections.handshake import HandshakeResult, perform_handshake
from mcpcenter.upstream.connections.message_router import MessageRouter
from mcpcenter.upstream.connections.subscriptions import Subscriptions
from mcpcenter.upstream.endpoint import Endpoint, Transport
from mcpcenter.upstream.errors import ErrorCause, UpstreamError
from mcpcenter.upstream.networking.http_client import HttpClient
from mcpcenter.upstream.packages import installer
from mcpcenter.upstream.processes.output import OutputBuffer
from mcpcenter.upstream.request import Owner, Relay, UpstreamRequest
from mcpcenter.upstream.transports import legacy_sse, stdio, streamable_http
from mcpcenter.upstream.transports.streams import Dispatcher, MessageStreams

START_SECONDS = {Transport.HTTP: 15, Transport.SSE: 15, Transport.STDIO: 60}
PING_SECONDS = 5


@dataclass(slots=True)
class PoolContext:
    """What a server's connections share."""

    endpoint: Endpoint
    network: HttpClient
    output: OutputBuffer = field(default_factory=OutputBuffer)
    # Whether to ask for the stateless era first. It saves an old server a question that some die of.
    probe: bool = True


class Connection:
    """It starts to open when it is made, and lives in a task of its own."""

    def __init__(
        self, grounds: PoolContext, owner: Owner, declared: Json, standing: Relay, after: "Connection | None"
    ) -> None:
        self.owner = owner
        self.endpoint = grounds.endpoint
        self.declared = declared
        self.probed = grounds.probe
        self.idle_since = time.monotonic()
        self.closed = False
        self.conversation = MessageRouter(standing, is_shared=owner is None)
        self.subscriptions = Subscriptions(self.conversation)
        self._grounds = grounds
        self._output = OutputBuffer()
        self._streams = MessageStreams()
        self._opened: asyncio.Future[HandshakeResult | UpstreamError] = asyncio.get_running_loop().create_future()
        self._start_seconds = START_SECONDS[grounds.endpoint.transport]
        self._starting = asyncio.timeout(None)
        self._greeting: asyncio.Task[None] | None = None
        self.life = asyncio.create_task(self._live(after), context=contextvars.Context())

    async def wait_until_open(self) -> HandshakeResult:
        opened = self._opened.result() if self._opened.done() else await asyncio.shield(self._opened)
        if isinstance(opened, UpstreamError):
            raise UpstreamError(opened.cause, opened.detail)
        return opened

    def lacks(self, capabilities: Json) -> bool:
        """In the session era a server hears only once what its client can do."""
        if self.owner is None or capabilities.keys() <= self.declared.keys():
            return False
        return (
            self._opened.done() and isinstance(terms := self._opened.result(), HandshakeResult) and not terms.stateless
        )

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            asyncio.get_running_loop().call_soon(self.life.cancel)

    async def request(self, errand: UpstreamRequest, number: int) -> Json:
        if self.closed:
            raise UpstreamError(ErrorCause.SESSION_LOST)
        try:
            if errand.method == "resources/subscribe":
                await self.subscriptions.set(self.subscriptions.uris | {errand.params["uri"]})
                return {}
            return await self.conversation.request(errand, number)
        except ConnectionClosedError:
            ending = self._ending()
            raise UpstreamError(ending.cause, ending.detail, may_have_run=True) from None

    async def answers_ping(self) -> bool:
        method = "server/discover" if self.conversation.terms.stateless else "ping"
        try:
            await asyncio.wait_for(self.conversation.send(method, {}, Relay()), PING_SECONDS)
        except (TimeoutError, UpstreamError, ConnectionClosedError):
            return False
        except MCPError:
            pass  # An error is an answer too.
        return True

    def _transport(self) -> AbstractAsyncContextManager[Dispatcher]:
        endpoint = self._grounds.endpoint
        if endpoint.transport is Transport.STDIO:
            return stdio.connect(endpoint, self._streams, self._keep_output)
        connect = streamable_http.connect if endpoint.transport is Transport.HTTP else legacy_sse.connect
        return connect(self._grounds.network, self._streams)

    async def _live(self, after: "Connection | None") -> None:
        talk = self.conversation
        try:
            if after:
                await asyncio.wait([after.life])
            if self.endpoint.missing_secret:
                raise UpstreamError(ErrorCause.MISSING_SECRET, self.endpoint.missing_secret)
            if self.endpoint.transport is Transport.STDIO:
                await installer.ensure_installed(self.endpoint)
            self._starting = asyncio.timeout(self._start_seconds)
            async with self._starting, self._transport() as talk.dispatcher:
                try:
                    await talk.dispatcher.run(talk.answer, talk.ignore, talk.notice, task_status=self)
                finally:
                    self.closed = True
                    self.subscriptions.end()
                    if self._greeting:
                        self._greeting.cancel()
        except UpstreamError as failure:
            self._settle(failure)
        except TimeoutError:
            self._settle(UpstreamError(ErrorCause.NO_HANDSHAKE, f"no answer in {self._start_seconds} s"))
        finally:
            self.closed = True
            self._settle(self._ending())
            if self.endpoint.has_credentials:  # The sockets are then this connection's alone.
                await self._grounds.network.close()

    def started(self, value: None = None) -> None:
        """The dispatcher calls this once it can send."""
        self._greeting = asyncio.create_task(self._greet())

    async def _greet(self) -> None:
        try:
            self.conversation.terms = await perform_handshake(
                self.conversation.dispatcher, self.declared, probe=self.probed
            )
        except ConnectionClosedError:
            self._settle(self._ending())
        except UpstreamError as failure:
            self._settle(failure)
        except (MCPError, RuntimeError, ValueError) as error:
            self._settle(UpstreamError(ErrorCause.NO_HANDSHAKE, str(error)[:300]))
        else:
            self._starting.reschedule(None)
            self.subscriptions.begin()
            self._settle(self.conversation.terms)
            return
        self.close()

    def _settle(self, opened: HandshakeResult | UpstreamError) -> None:
        if not self._opened.done():
            self._opened.set_result(opened)

    def _ending(self) -> UpstreamError:
        failure = self._streams.failure or UpstreamError(ErrorCause.DISCONNECTED, "closed")
        return UpstreamError(ErrorCause.EXITED, self._output.text) if failure.cause is ErrorCause.EXITED else failure

    def _keep_output(self, chunk: bytes) -> None:
        self._output.add(chunk)
        self._grounds.output.add(chunk)
