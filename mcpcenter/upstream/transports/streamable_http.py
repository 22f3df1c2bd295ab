"""Streamable HTTP. A request is posted straight from its caller's task, which saves most of a call's cost."""

import asyncio
import contextvars
from collections.abc import AsyncIterator, Coroutine, Mapping
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any

import aiohttp
from mcp.shared.dispatcher import CallOptions
from mcp.shared.exceptions import MCPError
from mcp.shared.inbound import MCP_PROTOCOL_VERSION_HEADER
from mcp_types import METHOD_NOT_FOUND, UNSUPPORTED_PROTOCOL_VERSION, RequestId
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from mcpcenter.policy.types import Json
from mcpcenter.upstream.errors import ErrorCause, UpstreamError
from mcpcenter.upstream.networking.http_client import HttpClient, is_event_stream, read_body, read_events
from mcpcenter.upstream.transports.direct_dispatcher import DirectDispatcher, Message, decode_message, encode_message
from mcpcenter.upstream.transports.streams import Dispatcher, MessageStreams

SESSION_HEADER = "mcp-session-id"
PROBE = "server/discover"


class HttpDispatcher(DirectDispatcher):
    def __init__(self, network: HttpClient, streams: MessageStreams) -> None:
        super().__init__(streams)
        self._network = network
        self._headers = {"accept": "application/json, text/event-stream", "content-type": "application/json"}
        self._background: set[asyncio.Task[None]] = set()

    async def send_raw_request(
        self,
        method: str,
        params: Mapping[str, Any] | None,
        opts: CallOptions | None = None,
        *,
        _related_request_id: RequestId | None = None,
    ) -> Json:
        request_id = self._allocate_id()
        headers = self._headers | (opts or {}).get("headers", {})
        body = encode_message(method, params, id=request_id)
        try:
            reply = await self._exchange(method, request_id, headers, body)
        except UpstreamError as failure:
            if method == PROBE and failure.cause in (ErrorCause.HTTP_STATUS, ErrorCause.UNREADABLE):
                raise MCPError(METHOD_NOT_FOUND, "Method not found") from None  # An older server: shake hands.
            raise
        except asyncio.CancelledError:
            # In the stateless era, closing the response is the cancellation.
            if headers.get(MCP_PROTOCOL_VERSION_HEADER) not in MODERN_PROTOCOL_VERSIONS and not self._closed:
                self._start(self.notify("notifications/cancelled", {"requestId": request_id}))
            raise
        return reply.result_for(request_id)

    async def notify(
        self,
        method: str,
        params: Mapping[str, Any] | None,
        opts: CallOptions | None = None,
        *,
        _related_request_id: RequestId | None = None,
    ) -> None:
        self._headers |= (opts or {}).get("headers", {})
        await self.post(encode_message(method, params))
        if method == "notifications/initialized" and SESSION_HEADER in self._headers:
            opened = asyncio.Event()
            self._start(self._listen(opened))
            with suppress(TimeoutError):  # What a server sends before this stream is open, it drops.
                await asyncio.wait_for(opened.wait(), 0.5)

    async def post(self, message: bytes, headers: dict[str, str] | None = None) -> None:
        with suppress(UpstreamError, TimeoutError):
            (await asyncio.wait_for(self._network.send("POST", self._headers, message), 10)).release()

    async def end_session(self) -> None:
        for task in self._background:
            task.cancel()
        if SESSION_HEADER in self._headers:
            with suppress(UpstreamError, TimeoutError):
                (await asyncio.wait_for(self._network.send("DELETE", self._headers), 1)).release()

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work, context=contextvars.Context())
        self._background.add(task)
        task.add_done_callback(self._background.discard)

    async def _exchange(self, method: str, request_id: int, headers: dict[str, str], body: bytes) -> Message:
        async with await self._network.send("POST", headers, body) as response:
            if method == "initialize" and (session := response.headers.get(SESSION_HEADER)):
                self._headers[SESSION_HEADER] = session
            if not is_event_stream(response):
                return _plain_reply(
                    response.status,
                    await read_body(response),
                    SESSION_HEADER in headers,
                    method not in (PROBE, "initialize"),
                )
            reply, resume_after, pause = await self._follow(response)
        while reply is None and resume_after:  # The server hung up on purpose, and expects to be polled.
            await asyncio.sleep(pause)
            async with await self._network.send("GET", self._headers | {"last-event-id": resume_after}) as response:
                if not is_event_stream(response):
                    break
                reply, last, _pause = await self._follow(response)
                resume_after = last or resume_after
        if reply is None:
            raise UpstreamError(ErrorCause.DISCONNECTED, "the stream ended", may_have_run=True)
        return reply

    async def _follow(self, response: aiohttp.ClientResponse) -> tuple[Message | None, str, float]:
        """Pass on a stream's messages up to the reply. Without one, says where and when to resume."""
        last_id, pause = "", 1.0
        async with aclosing(read_events(response)) as events:
            async for event in events:
                last_id, pause = event.id or last_id, max(event.retry / 1000, 0.1) if event.retry else pause
                if not event.data:
                    await self._streams.pace()
                    continue
                message = decode_message(event.data)
                if message.method is None:
                    if not response.content.is_eof():  # A stream that is read to its end frees its socket for reuse.
                        with suppress(TimeoutError, aiohttp.ClientError):
                            await asyncio.wait_for(response.content.wait_eof(), 0.02)
                    return message, last_id, pause
                await self._pass_on(message.method, message)
        return None, last_id, pause

    async def _listen(self, opened: asyncio.Event) -> None:
        """The session's own stream, for what a server says outside any request."""
        was_open = False
        while True:
            with suppress(UpstreamError):
                async with await self._network.send("GET", self._headers) as response:
                    opened.set()
                    if (
                        response.status in (400, 404) and was_open
                    ):  # The server has restarted, and subscriptions are lost.
                        return self._streams.end()
                    if not is_event_stream(response):
                        return None
                    was_open = True
                    await self._follow(response)
            await asyncio.sleep(1)


def _plain_reply(status: int, body: bytes | bytearray, had_session: bool, is_settled: bool) -> Message:
    if status == 200:
        return decode_message(body)
    # The specification says 404 for a forgotten session; many servers say 400.
    if had_session and (status == 404 or (status == 400 and b"session" in body[:500].lower())):
        raise UpstreamError(ErrorCause.SESSION_LOST)
    reply = Message()
    with suppress(UpstreamError):
        reply = decode_message(body)
    if reply.error is None:
        raise UpstreamError(ErrorCause.HTTP_STATUS, status, may_have_run=status >= 500 or status < 300)
    # It has come back speaking another era.
    wants_session = not isinstance(reply.id, int) and "session" in reply.error.message.lower()
    if is_settled and status == 400 and (wants_session or reply.error.code == UNSUPPORTED_PROTOCOL_VERSION):
        raise UpstreamError(ErrorCause.SESSION_LOST)
    return reply


@asynccontextmanager
async def connect(network: HttpClient, streams: MessageStreams) -> AsyncIterator[Dispatcher]:
    dispatcher = HttpDispatcher(network, streams)
    try:
        async with streams.pumping(dispatcher.post):
            yield dispatcher
    finally:
        await dispatcher.end_session()
