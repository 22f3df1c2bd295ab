"""The response to one request: plain JSON, unless something must be sent first, which makes it a stream."""

import asyncio
from collections import deque

import msgspec
from django.conf import settings
from starlette.types import Receive, Send

from mcpcenter.calls.call import Line
from mcpcenter.policy.words import Json

WATCH_AFTER_SECONDS = 0.02  # Most calls are over by then, and never pay for a task that watches the socket.
PING_SECONDS = 15
LONGEST_BACKLOG = 1000
Headers = list[tuple[bytes, bytes]]
STREAM_HEADERS = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-store"),
    (b"x-accel-buffering", b"no"),
]


async def respond(send: Send, status: int, message: Json | None = None, headers: Headers | None = None) -> None:
    body = b"" if message is None else msgspec.json.encode(message)
    fixed = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": status, "headers": fixed + (headers or [])})
    await send({"type": "http.response.body", "body": body})


class Exchange(Line):
    def __init__(self, receive: Receive, send: Send, *, can_stream: bool, stateless: bool) -> None:
        super().__init__(settings.WAIT_SECONDS, settings.APPROVAL_WAIT_SECONDS)
        self.headers: Headers = []
        self._receive = receive
        self._send = send
        self._can_stream = can_stream
        self._stateless = stateless
        self._backlog: deque[bytes] = deque()
        self._streaming = False
        self._pump: asyncio.Task[None] | None = None
        self._watch: asyncio.Task[None] | asyncio.TimerHandle
        self._watch = asyncio.get_running_loop().call_later(WATCH_AFTER_SECONDS, self._start_watching)

    def emit(self, message: Json) -> None:
        if len(self._backlog) < LONGEST_BACKLOG or "id" in message:
            self._stream(b"event: message\ndata: %b\n\n" % msgspec.json.encode(message))

    def ping(self) -> None:
        self._stream(b": ping\n\n")

    async def finish(self, status: int, message: Json | None) -> None:
        self.stop_watching()
        if not self._streaming:
            await respond(self._send, status, message, self.headers)
            return
        if message:
            self.emit(message)
        self._can_stream = False
        if self._pump:
            await self._pump
        await self._send({"type": "http.response.body", "body": b""})

    def stop_watching(self) -> None:
        self._watch.cancel()

    def _stream(self, frame: bytes) -> None:
        if self._can_stream:
            self._backlog.append(frame)
            if self._pump is None:
                self._pump = asyncio.create_task(self._send_backlog(opening=not self._streaming))
            self._streaming = True

    async def _send_backlog(self, *, opening: bool) -> None:
        if opening:
            await self._send({"type": "http.response.start", "status": 200, "headers": STREAM_HEADERS + self.headers})
        while self._backlog:
            await self._send({"type": "http.response.body", "body": self._backlog.popleft(), "more_body": True})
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
                return self.leave(cancelled=self._stateless)
            except TimeoutError:
                self.ping()
