"""The response to one request: plain JSON, unless something must be sent first, which makes it a stream."""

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
LARGEST_BACKLOG = 4 << 20  # Past this, a host that does not read misses notifications.
Headers = list[tuple[bytes, bytes]]
STREAM_HEADERS = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-store"),
    (b"x-accel-buffering", b"no"),
]


class HttpChannel(ClientChannel):
    request_id: int | str | None = None
    session: Session | None = None
    asked_log_level: str | None = None
    stamp: Json = {}  # Goes into the `_meta` of every notification.

    def __init__(self, receive: Receive, send: Send, accept: str, *, stateless: bool) -> None:
        super().__init__(settings.WAIT_SECONDS, settings.APPROVAL_WAIT_SECONDS)
        self.stateless = stateless
        self.can_stream = "text/event-stream" in accept or "*/*" in accept
        self.headers: Headers = []
        self._receive = receive
        self._send = send
        self._backlog: deque[bytes] | None = None  # There is one once the response is a stream.
        self._backlog_size = 0
        self._pump: asyncio.Task[None] | None = None
        self._watch: asyncio.Task[None] | asyncio.TimerHandle | None = None

    def begin(self, wait_seconds: float | None) -> None:
        """Once the request has been read."""
        if wait_seconds:
            self.set_timeouts(wait_seconds, wait_seconds)
        self._watch = asyncio.get_running_loop().call_later(WATCH_AFTER_SECONDS, self._start_watching)

    @property
    def log_level(self) -> str | None:
        return self.session.log_level if self.session else self.asked_log_level

    def notify(self, method: str, params: Json) -> None:
        if self.stamp:
            meta = params.get("_meta")
            params = params | {"_meta": (meta if isinstance(meta, dict) else {}) | self.stamp}
        if self._backlog_size < LARGEST_BACKLOG:
            self._emit({"method": method, "params": params})

    async def ask(self, request: Json) -> Json:
        if self.session is None or not self.can_stream:
            return await super().ask(request)
        question = secrets.token_hex(8)
        reply = self.session.questions[question] = asyncio.get_running_loop().create_future()
        self._emit({"id": question, "method": request["method"], "params": request.get("params") or {}})
        try:
            answer: Json = await asyncio.shield(reply)
        finally:
            if self.session.questions.pop(question, None):
                self.notify("notifications/cancelled", {"requestId": question})
        if error := answer["error"]:
            raise MCPError(
                error["code"] if isinstance(error.get("code"), int) else INTERNAL_ERROR, str(error.get("message"))
            )
        return dict(answer["result"])

    def ping(self) -> None:
        self._stream(b": ping\n\n")

    async def finish(self, status: int, answer: Json | None) -> None:
        message = answer and {"jsonrpc": "2.0", "id": self.request_id, **answer}
        if self._backlog is None:
            self.can_stream = False
            body = msgspec.json.encode(message) if message else b""
            self.headers += [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
            await self._send({"type": "http.response.start", "status": status, "headers": self.headers})
            await self._send({"type": "http.response.body", "body": body})
            return
        if message:
            self._emit(message)
        self.can_stream = False
        if self._pump:
            await self._pump
        await self._send({"type": "http.response.body", "body": b""})

    def stop_watching(self) -> None:
        if self._watch:
            self._watch.cancel()

    def _emit(self, message: Json) -> None:
        self._stream(b"event: message\ndata: %b\n\n" % msgspec.json.encode({"jsonrpc": "2.0", **message}))

    def _stream(self, frame: bytes) -> None:
        if self.can_stream:
            opening = self._backlog is None
            if self._backlog is None:
                self._backlog = deque()
            self._backlog.append(frame)
            self._backlog_size += len(frame)
            self._pump = self._pump or asyncio.create_task(self._send_backlog(opening=opening))

    async def _send_backlog(self, *, opening: bool) -> None:
        if opening:
            await self._send({"type": "http.response.start", "status": 200, "headers": STREAM_HEADERS + self.headers})
        while self._backlog:
            frame = self._backlog.popleft()
            await self._send({"type": "http.response.body", "body": frame, "more_body": True})
            self._backlog_size -= len(frame)
        self._pump = None

    def _start_watching(self) -> None:
        self._watch = asyncio.create_task(self._watch_socket())

    async def _watch_socket(self) -> None:
        while True:
            try:
                async with asyncio.timeout(PING_SECONDS):
                    while (await self._receive())["type"] != "http.disconnect":
                        pass
                # Only in the stateless era does hanging up mean cancelling.
                return self.disconnect(cancelled=self.stateless)
            except TimeoutError:
                self.ping()
