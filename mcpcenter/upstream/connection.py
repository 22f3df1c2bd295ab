"""One session with a server, or one process of it."""

import asyncio
import contextvars
import time
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any

from mcp.shared.dispatcher import DispatchContext
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from mcp.shared.inbound import (
    MCP_METHOD_HEADER,
    MCP_NAME_HEADER,
    MCP_PROTOCOL_VERSION_HEADER,
    NAME_BEARING_METHODS,
    encode_header_value,
)
from mcp_types import (
    CLIENT_CAPABILITIES_META_KEY,
    CLIENT_INFO_META_KEY,
    METHOD_NOT_FOUND,
    PROTOCOL_VERSION_META_KEY,
)

from mcpcenter.policy.words import Json
from mcpcenter.upstream import http, sse, stdio
from mcpcenter.upstream.endpoint import Endpoint, Transport
from mcpcenter.upstream.failure import Cause, Failure
from mcpcenter.upstream.handshake import CENTER_INFO, Terms, shake_hands
from mcpcenter.upstream.network import Network
from mcpcenter.upstream.streams import Dispatcher, Streams

START_SECONDS = {Transport.HTTP: 15, Transport.SSE: 15, Transport.STDIO: 60}  # npx may have to download first.


class Connection:
    """It starts to open when it is made, and lives in a task of its own."""

    def __init__(self, endpoint: Endpoint, network: Network | None, *, probe: bool) -> None:
        self.endpoint = endpoint
        self.users = 0
        self.idle_since = time.monotonic()
        self.output = b""
        self.closed = False
        self._network = network
        self._probe = probe
        self._streams = Streams()
        self._dispatcher: Dispatcher
        self._opened: asyncio.Future[Terms | Failure] = asyncio.get_running_loop().create_future()
        self._scope = asyncio.timeout(START_SECONDS[endpoint.transport])
        self._greeting: asyncio.Task[None] | None = None
        self.life = asyncio.create_task(self._live(), context=contextvars.Context())

    async def terms(self) -> Terms:
        opened = self._opened.result() if self._opened.done() else await asyncio.shield(self._opened)
        if isinstance(opened, Failure):
            raise Failure(opened.cause, opened.detail)
        return opened

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            asyncio.get_running_loop().call_soon(self.life.cancel)

    async def request(self, method: str, params: Json, headers: Mapping[str, str]) -> Json:
        terms = await self.terms()
        if self.closed:
            raise Failure(Cause.SESSION_LOST)
        headers = {**headers, MCP_PROTOCOL_VERSION_HEADER: terms.version}
        if terms.stateless:
            envelope = {
                PROTOCOL_VERSION_META_KEY: terms.version,
                CLIENT_INFO_META_KEY: CENTER_INFO,
                CLIENT_CAPABILITIES_META_KEY: {},
            }
            params = {**params, "_meta": params.get("_meta", {}) | envelope}
            headers[MCP_METHOD_HEADER] = method
            if key := NAME_BEARING_METHODS.get(method):
                headers[MCP_NAME_HEADER] = encode_header_value(params[key])
        try:
            return await self._dispatcher.send_raw_request(method, params, {"headers": headers})
        except ConnectionClosedError:
            ending = self._ending()
            raise Failure(ending.cause, ending.detail, reached=True) from None

    def _transport(self) -> AbstractAsyncContextManager[Dispatcher]:
        if self.endpoint.missing_secret:
            raise Failure(Cause.MISSING_SECRET, self.endpoint.missing_secret)
        if self._network is None:
            return stdio.connect(self.endpoint, self._streams, self._keep_output)
        connect = http.connect if self.endpoint.transport is Transport.HTTP else sse.connect
        return connect(self._network, self._streams)

    async def _live(self) -> None:
        try:
            async with self._scope, self._transport() as self._dispatcher:
                try:
                    await self._dispatcher.run(self._answer, self._ignore, self._notice, task_status=self)
                finally:
                    self.closed = True
                    if self._greeting:
                        self._greeting.cancel()
        except Failure as failure:
            self._settle(failure)
        except TimeoutError:
            self._settle(Failure(Cause.NO_HANDSHAKE, f"no answer in {START_SECONDS[self.endpoint.transport]} s"))
        finally:
            self.closed = True
            self._settle(self._ending())

    def started(self, value: None = None) -> None:
        """The dispatcher calls this once it can send."""
        self._greeting = asyncio.create_task(self._greet())

    async def _greet(self) -> None:
        try:
            self._settle(await shake_hands(self._dispatcher, {}, probe=self._probe))
            self._scope.reschedule(None)
            return
        except ConnectionClosedError:
            self._settle(self._ending())
        except Failure as failure:
            self._settle(failure)
        except (MCPError, RuntimeError, ValueError) as error:
            self._settle(Failure(Cause.NO_HANDSHAKE, str(error)[:300]))
        self.close()

    def _settle(self, opened: Terms | Failure) -> None:
        if not self._opened.done():
            self._opened.set_result(opened)

    def _ending(self) -> Failure:
        failure = self._streams.failure or Failure(Cause.DISCONNECTED, "closed")
        if failure.cause is Cause.EXITED:
            return Failure(Cause.EXITED, self.output.decode(errors="replace").strip())
        return failure

    def _keep_output(self, chunk: bytes) -> None:
        self.output = (self.output + chunk)[-stdio.KEPT_OUTPUT :]

    async def _answer(self, context: DispatchContext[Any], method: str, params: Mapping[str, Any] | None) -> Json:
        if method == "ping":
            return {}
        raise MCPError(METHOD_NOT_FOUND, "Method not found", method)

    def _notice(self, method: str, params: Mapping[str, Any] | None) -> bool:
        return True

    async def _ignore(self, context: DispatchContext[Any], method: str, params: Mapping[str, Any] | None) -> None:
        """`_notice` has had every notification already, in the order of arrival."""
