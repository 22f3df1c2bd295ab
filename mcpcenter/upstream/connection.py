"""One session with a server, or one process of it, from its opening to its end."""

import asyncio
import contextvars
import time
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field

from mcp.shared.exceptions import ConnectionClosedError, MCPError

from mcpcenter.policy.words import Json
from mcpcenter.upstream import http, installation, sse, stdio
from mcpcenter.upstream.conversation import Conversation
from mcpcenter.upstream.endpoint import Endpoint, Transport
from mcpcenter.upstream.errand import Errand, Owner, Relay
from mcpcenter.upstream.failure import Cause, Failure
from mcpcenter.upstream.handshake import Terms, shake_hands
from mcpcenter.upstream.network import Network
from mcpcenter.upstream.output import Output
from mcpcenter.upstream.streams import Dispatcher, Streams
from mcpcenter.upstream.subscriptions import Subscriptions

START_SECONDS = {Transport.HTTP: 15, Transport.SSE: 15, Transport.STDIO: 60}
PING_SECONDS = 5


@dataclass(slots=True)
class Grounds:
    """What a server's connections share."""

    endpoint: Endpoint
    network: Network
    output: Output = field(default_factory=Output)
    # Whether to ask for the stateless era first. It saves an old server a question that some die of.
    probe: bool = True


class Connection:
    """It starts to open when it is made, and lives in a task of its own."""

    def __init__(
        self, grounds: Grounds, owner: Owner, declared: Json, standing: Relay, after: "Connection | None"
    ) -> None:
        self.owner = owner
        self.endpoint = grounds.endpoint
        self.declared = declared
        self.probed = grounds.probe
        self.idle_since = time.monotonic()
        self.closed = False
        self.conversation = Conversation(standing, is_shared=owner is None)
        self.subscriptions = Subscriptions(self.conversation)
        self._grounds = grounds
        self._output = Output()
        self._streams = Streams()
        self._opened: asyncio.Future[Terms | Failure] = asyncio.get_running_loop().create_future()
        self._start_seconds = START_SECONDS[grounds.endpoint.transport]
        self._starting = asyncio.timeout(None)
        self._greeting: asyncio.Task[None] | None = None
        self.life = asyncio.create_task(self._live(after), context=contextvars.Context())

    async def terms(self) -> Terms:
        opened = self._opened.result() if self._opened.done() else await asyncio.shield(self._opened)
        if isinstance(opened, Failure):
            raise Failure(opened.cause, opened.detail)
        return opened

    def lacks(self, capabilities: Json) -> bool:
        """In the session era a server hears only once what its client can do."""
        if self.owner is None or capabilities.keys() <= self.declared.keys():
            return False
        return self._opened.done() and isinstance(terms := self._opened.result(), Terms) and not terms.stateless

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            asyncio.get_running_loop().call_soon(self.life.cancel)

    async def request(self, errand: Errand, number: int) -> Json:
        if self.closed:
            raise Failure(Cause.SESSION_LOST)
        try:
            if errand.method == "resources/subscribe":
                await self.subscriptions.set(self.subscriptions.uris | {errand.params["uri"]})
                return {}
            return await self.conversation.request(errand, number)
        except ConnectionClosedError:
            ending = self._ending()
            raise Failure(ending.cause, ending.detail, reached=True) from None

    async def answers_ping(self) -> bool:
        method = "server/discover" if self.conversation.terms.stateless else "ping"
        try:
            await asyncio.wait_for(self.conversation.send(method, {}, Relay()), PING_SECONDS)
        except (TimeoutError, Failure, ConnectionClosedError):
            return False
        except MCPError:
            pass  # An error is an answer too.
        return True

    def _transport(self) -> AbstractAsyncContextManager[Dispatcher]:
        endpoint = self._grounds.endpoint
        if endpoint.transport is Transport.STDIO:
            return stdio.connect(endpoint, self._streams, self._keep_output)
        connect = http.connect if endpoint.transport is Transport.HTTP else sse.connect
        return connect(self._grounds.network, self._streams)

    async def _live(self, after: "Connection | None") -> None:
        talk = self.conversation
        try:
            if after:
                await asyncio.wait([after.life])
            if self.endpoint.missing_secret:
                raise Failure(Cause.MISSING_SECRET, self.endpoint.missing_secret)
            if self.endpoint.transport is Transport.STDIO:
                await installation.ensure(self.endpoint)
            self._starting = asyncio.timeout(self._start_seconds)
            async with self._starting, self._transport() as talk.dispatcher:
                try:
                    await talk.dispatcher.run(talk.answer, talk.ignore, talk.notice, task_status=self)
                finally:
                    self.closed = True
                    self.subscriptions.end()
                    if self._greeting:
                        self._greeting.cancel()
        except Failure as failure:
            self._settle(failure)
        except TimeoutError:
            self._settle(Failure(Cause.NO_HANDSHAKE, f"no answer in {self._start_seconds} s"))
        finally:
            self.closed = True
            self._settle(self._ending())
            if self.endpoint.has_logins:  # The sockets are then this connection's alone.
                await self._grounds.network.close()

    def started(self, value: None = None) -> None:
        """The dispatcher calls this once it can send."""
        self._greeting = asyncio.create_task(self._greet())

    async def _greet(self) -> None:
        try:
            self.conversation.terms = await shake_hands(self.conversation.dispatcher, self.declared, probe=self.probed)
        except ConnectionClosedError:
            self._settle(self._ending())
        except Failure as failure:
            self._settle(failure)
        except (MCPError, RuntimeError, ValueError) as error:
            self._settle(Failure(Cause.NO_HANDSHAKE, str(error)[:300]))
        else:
            self._starting.reschedule(None)
            self.subscriptions.begin()
            self._settle(self.conversation.terms)
            return
        self.close()

    def _settle(self, opened: Terms | Failure) -> None:
        if not self._opened.done():
            self._opened.set_result(opened)

    def _ending(self) -> Failure:
        failure = self._streams.failure or Failure(Cause.DISCONNECTED, "closed")
        return Failure(Cause.EXITED, self._output.text) if failure.cause is Cause.EXITED else failure

    def _keep_output(self, chunk: bytes) -> None:
        self._output.add(chunk)
        self._grounds.output.add(chunk)
