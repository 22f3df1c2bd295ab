"""This module writes the response to one request: plain JSON, or an event stream if something must be sent first."""

import asyncio
import secrets
from collections import deque

import msgspec
from django.conf import settings
from mcp.shared.exceptions import MCPError
from mcp_types import INTERNAL_ERROR
from starlette.types import Receive, Send

from mcpcenter.calls.client_channel import ClientChannel
from mcpcenter.gateway.sessions import Session
from mcpcenter.policy.types import Json

WATCH_AFTER_SECONDS = 0.02  # Most calls are over by then, and never pay for a task that watches the socket.
PING_SECONDS = 15
MAX_BACKLOG_BYTES = 4 << 20  # Past this, a host that does not read misses notifications.
Headers = list[tuple[bytes, bytes]]
STREAM_HEADERS = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-store"),
    (b"x-accel-buffering", b"no"),
]


class HttpChannel(ClientChannel):
    """This is the open HTTP response through which a host gets notifications, questions and, last, its result."""

    request_id: int | str | None = None
    session: Session | None = None
    requested_log_level: str | None = None
    notification_meta: Json = {}  # This goes into the `_meta` of every notification.

    def __init__(self, receive: Receive, send: Send, accept: str, *, stateless: bool) -> None:
        super().__init__(settings.WAIT_SECONDS, settings.APPROVAL_WAIT_SECONDS)
        self.stateless = stateless
        self.can_stream = "text/event-stream" in accept or "*/*" in accept
        self.headers: Headers = []
        self._receive = receive
        self._send = send
        self._backlog: deque[bytes] | None = None  # There is one once the response is a stream.
        self._backlog_size = 0
        self._sender: asyncio.Task[None] | None = None
        self._socket_watcher: asyncio.Task[None] | asyncio.TimerHandle | None = None

    def start(self, wait_seconds: float | None) -> None:
        """Begin to watch for a disconnect, once the request has been read. `wait_seconds` is the token's own wait."""
        if wait_seconds:
            self.set_timeouts(wait_seconds, wait_seconds)
        self._socket_watcher = asyncio.get_running_loop().call_later(WATCH_AFTER_SECONDS, self._start_watching_socket)

    @property
    def log_level(self) -> str | None:
        return self.session.log_level if self.session else self.requested_log_level

    def notify(self, method: str, params: Json) -> None:
        """Send the host a notification, unless it has fallen too far behind in reading."""
        if self.notification_meta:
            meta = params.get("_meta")
            params = params | {"_meta": (meta if isinstance(meta, dict) else {}) | self.notification_meta}
        if self._backlog_size < MAX_BACKLOG_BYTES:
            self._send_message({"method": method, "params": params})

    async def ask(self, request: Json) -> Json:
        """Send the host a server's question, such as an elicitation, and return its answer."""
        if self.session is None or not self.can_stream:
            return await super().ask(request)
        question_id = secrets.token_hex(8)
        reply: asyncio.Future[Json] = asyncio.get_running_loop().create_future()
        self.session.pending_questions[question_id] = reply
        self._send_message({"id": question_id, "method": request["method"], "params": request.get("params") or {}})
        try:
            answer: Json = await asyncio.shield(reply)
        finally:
            if self.session.pending_questions.pop(question_id, None):
                self.notify("notifications/cancelled", {"requestId": question_id})
        if error := answer["error"]:
            code = error["code"] if isinstance(error.get("code"), int) else INTERNAL_ERROR
            raise MCPError(code, str(error.get("message")))
        return dict(answer["result"])

    def ping(self) -> None:
        """Send a comment line, which opens the stream or keeps it alive."""
        self._send_frame(b": ping\n\n")

    async def finish(self, status: int, outcome: Json | None) -> None:
        """Send the request's `result` or `error`, if there is one, and end the response."""
        message = outcome and {"jsonrpc": "2.0", "id": self.request_id, **outcome}
        if self._backlog is None:
            self.can_stream = False
            body = msgspec.json.encode(message) if message else b""
            self.headers += [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
            await self._send({"type": "http.response.start", "status": status, "headers": self.headers})
            await self._send({"type": "http.response.body", "body": body})
            return
        if message:
            self._send_message(message)
        self.can_stream = False
        if self._sender:
            await self._sender
        await self._send({"type": "http.response.body", "body": b""})

    def stop_watching_socket(self) -> None:
        if self._socket_watcher:
            self._socket_watcher.cancel()

    def _send_message(self, message: Json) -> None:
        self._send_frame(b"event: message\ndata: %b\n\n" % msgspec.json.encode({"jsonrpc": "2.0", **message}))

    def _send_frame(self, frame: bytes) -> None:
        """Queue a frame for sending. The first one turns the response into a stream."""
        if not self.can_stream:
            return
        is_first = self._backlog is None
        if self._backlog is None:
            self._backlog = deque()
        self._backlog.append(frame)
        self._backlog_size += len(frame)
        if self._sender is None:
            self._sender = asyncio.create_task(self._send_backlog(is_first=is_first))

    async def _send_backlog(self, *, is_first: bool) -> None:
        if is_first:
            await self._send({"type": "http.response.start", "status": 200, "headers": STREAM_HEADERS + self.headers})
        while self._backlog:
            frame = self._backlog.popleft()
            await self._send({"type": "http.response.body", "body": frame, "more_body": True})
            self._backlog_size -= len(frame)
        self._sender = None

    def _start_watching_socket(self) -> None:
        self._socket_watcher = asyncio.create_task(self._watch_socket())

    async def _watch_socket(self) -> None:
        """Wait until the host disconnects, and ping it meanwhile."""
        while True:
            try:
                async with asyncio.timeout(PING_SECONDS):
                    while (await self._receive())["type"] != "http.disconnect":
                        pass
                # Only in the stateless protocol does hanging up mean cancelling.
                return self.disconnect(cancelled=self.stateless)
            except TimeoutError:
                self.ping()
