"""Implements the Streamable HTTP transport. It posts from the caller's task, which saves most of a call's cost."""

import asyncio
import contextvars
from collections.abc import AsyncIterator, Coroutine, Mapping
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any, NamedTuple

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
PROBE_METHOD = "server/discover"
HANDSHAKE_METHODS = (PROBE_METHOD, "initialize")


class _StreamEnd(NamedTuple):
    """Says how an event stream ended: with the reply, or else with where and when to resume it."""

    reply: Message | None
    last_event_id: str
    retry_seconds: float


class HttpDispatcher(DirectDispatcher):
    """Posts each message to the server, and reads the reply from the response."""

    def __init__(self, client: HttpClient, streams: MessageStreams) -> None:
        super().__init__(streams)
        self._client = client
        self._headers = {"accept": "application/json, text/event-stream", "content-type": "application/json"}
        self._background_tasks: set[asyncio.Task[None]] = set()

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
        body = encode_message(method, params, request_id)
        try:
            reply = await self._post_request(method, headers, body)
        except UpstreamError as error:
            if method == PROBE_METHOD and error.cause in (ErrorCause.HTTP_STATUS, ErrorCause.UNREADABLE):
                # It is an older server. This error makes the SDK send `initialize` instead.
                raise MCPError(METHOD_NOT_FOUND, "Method not found") from None
            raise
        except asyncio.CancelledError:
            # In a stateless protocol version, closing the response is the cancellation.
            if headers.get(MCP_PROTOCOL_VERSION_HEADER) not in MODERN_PROTOCOL_VERSIONS and not self._closed:
                self._start_background_task(self.notify("notifications/cancelled", {"requestId": request_id}))
            raise
        return reply.get_result(request_id)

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
            self._start_background_task(self._read_session_stream(opened))
            with suppress(TimeoutError):  # A server drops what it would send before this stream is open.
                await asyncio.wait_for(opened.wait(), 0.5)

    async def post(self, message: bytes, headers: dict[str, str] | None = None) -> None:
        """Post a notification or a reply with the session's own headers, and ignore any failure."""
        with suppress(UpstreamError, TimeoutError):
            response = await asyncio.wait_for(self._client.send("POST", self._headers, message), 10)
            response.release()

    async def end_session(self) -> None:
        """Stop listening, and ask the server to delete the session if there is one."""
        for task in self._background_tasks:
            task.cancel()
        if SESSION_HEADER in self._headers:
            with suppress(UpstreamError, TimeoutError):
                response = await asyncio.wait_for(self._client.send("DELETE", self._headers), 1)
                response.release()

    def _start_background_task(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work, context=contextvars.Context())
        self._background_tasks.add(task)
        task.add_done_callback(self._background_tasks.discard)

    async def _post_request(self, method: str, headers: dict[str, str], body: bytes) -> Message:
        """Post a request, and return its reply, whether that comes as JSON or in an event stream."""
        async with await self._client.send("POST", headers, body) as response:
            if method == "initialize" and (session_id := response.headers.get(SESSION_HEADER)):
                self._headers[SESSION_HEADER] = session_id
            if not is_event_stream(response):
                content = await read_body(response)
                if response.status == 200:
                    return decode_message(content)
                return _parse_error_response(response.status, content, method, has_session=SESSION_HEADER in headers)
            end = await self._read_event_stream(response)
        return end.reply or await self._resume_stream(end.last_event_id, end.retry_seconds)

    async def _resume_stream(self, last_event_id: str, retry_seconds: float) -> Message:
        """Poll for the reply of a server that has closed the stream on purpose, which it shows by giving events ids."""
        while last_event_id:
            await asyncio.sleep(retry_seconds)
            async with await self._client.send("GET", self._headers | {"last-event-id": last_event_id}) as response:
                if not is_event_stream(response):
                    break
                end = await self._read_event_stream(response)
            if end.reply:
                return end.reply
            last_event_id = end.last_event_id or last_event_id
        raise UpstreamError(ErrorCause.DISCONNECTED, "the stream ended", may_have_run=True)

    async def _read_event_stream(self, response: aiohttp.ClientResponse) -> _StreamEnd:
        """Pass on a stream's requests and notifications, until it gives a reply or ends."""
        last_event_id = ""
        retry_seconds = 1.0
        async with aclosing(read_events(response)) as events:
            async for event in events:
                last_event_id = event.id or last_event_id
                if event.retry:
                    retry_seconds = max(event.retry / 1000, 0.1)
                if not event.data:
                    await self._streams.throttle()
                    continue
                message = decode_message(event.data)
                if message.method is None:
                    if not response.content.is_eof():  # A stream that is read to its end frees its socket for reuse.
                        with suppress(TimeoutError, aiohttp.ClientError):
                            await asyncio.wait_for(response.content.wait_eof(), 0.02)
                    return _StreamEnd(message, last_event_id, retry_seconds)
                await self._handle_server_message(message.method, message)
        return _StreamEnd(None, last_event_id, retry_seconds)

    async def _read_session_stream(self, opened: asyncio.Event) -> None:
        """Keep open the stream on which a server sends what belongs to no request."""
        was_open = False
        while True:
            with suppress(UpstreamError):
                async with await self._client.send("GET", self._headers) as response:
                    opened.set()
                    if was_open and response.status in (400, 404):
                        self._streams.close_input()  # The server has restarted, and its subscriptions are lost.
                        return
                    if not is_event_stream(response):
                        return
                    was_open = True
                    await self._read_event_stream(response)
            await asyncio.sleep(1)


def _parse_error_response(status: int, body: bytes | bytearray, method: str, *, has_session: bool) -> Message:
    """Return the JSON-RPC error in a response that is not a 200. Raise `UpstreamError` for any other content."""
    # The specification says 404 for a forgotten session; many servers say 400.
    if has_session and (status == 404 or (status == 400 and b"session" in body[:500].lower())):
        raise UpstreamError(ErrorCause.SESSION_LOST)
    reply = Message()
    with suppress(UpstreamError):
        reply = decode_message(body)
    if reply.error is None:
        raise UpstreamError(ErrorCause.HTTP_STATUS, status, may_have_run=status >= 500 or status < 300)
    wants_session = not isinstance(reply.id, int) and "session" in reply.error.message.lower()
    wants_other_version = wants_session or reply.error.code == UNSUPPORTED_PROTOCOL_VERSION
    if status == 400 and wants_other_version and method not in HANDSHAKE_METHODS:
        raise UpstreamError(ErrorCause.SESSION_LOST)  # The server has come back with another protocol version.
    return reply


@asynccontextmanager
async def connect(client: HttpClient, streams: MessageStreams) -> AsyncIterator[Dispatcher]:
    """Yield a dispatcher for the server, and end its session afterwards."""
    dispatcher = HttpDispatcher(client, streams)
    try:
        async with streams.run_transport(dispatcher.post):
            yield dispatcher
    finally:
        await dispatcher.end_session()
