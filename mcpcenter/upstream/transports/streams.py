"""Joins a transport, which only carries messages, to the SDK's dispatcher, and limits what it carries."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
from mcp.shared._context_streams import create_context_streams
from mcp.shared.jsonrpc_dispatcher import JSONRPCDispatcher
from mcp.shared.message import SessionMessage
from mcp_types import INTERNAL_ERROR, ErrorData, JSONRPCError, JSONRPCMessage, JSONRPCResponse, jsonrpc_message_adapter

from mcpcenter.upstream.errors import ErrorCause, UpstreamError

Dispatcher = JSONRPCDispatcher[Any]

MAX_UNSOLICITED_PER_SECOND = 1000
MAX_BRACKETS = 2_000_000
INVALID_REPLY_MESSAGE = "The server's answer is not valid MCP."


def check_bracket_count(text: bytes | bytearray | str) -> None:
    """Raise `UpstreamError` for JSON with too many arrays and objects. Each `[]` takes twenty times its size parsed."""
    if len(text) > MAX_BRACKETS:
        encoded = text.encode() if isinstance(text, str) else text
        if encoded.count(b"[") + encoded.count(b"{") > MAX_BRACKETS:
            raise UpstreamError(ErrorCause.TOO_MANY, f"{MAX_BRACKETS} brackets", may_have_run=True)


def _parse_message(text: bytes | str) -> JSONRPCMessage | None:
    """Return the message, or None for other text. An invalid reply becomes an error, so its caller stops waiting."""
    check_bracket_count(text)
    with suppress(ValueError):
        return jsonrpc_message_adapter.validate_json(text, by_name=False)
    with suppress(ValueError, RecursionError):
        match json.loads(text):
            case {"jsonrpc": "2.0", "id": int(request_id)} as reply if "method" not in reply:
                error = ErrorData(code=INTERNAL_ERROR, message=INVALID_REPLY_MESSAGE)
                return JSONRPCError(jsonrpc="2.0", id=request_id, error=error)
    return None


class MessageStreams:
    """Holds the two queues between a transport and the dispatcher, which uses `read_stream` and `write_stream`."""

    def __init__(self) -> None:
        self._inbound, self.read_stream = create_context_streams[SessionMessage | Exception](16)
        self.write_stream, self._outbound = create_context_streams[SessionMessage](16)
        self.error: UpstreamError | None = None  # The first error that ended reading or writing.
        self._current_second = 0
        self._unsolicited_count = 0

    async def throttle(self) -> None:
        """Count one unsolicited message or line. Over the limit, sleep, so a flood slows only its own connection."""
        now = time.monotonic()
        if self._current_second != int(now):
            self._current_second = int(now)
            self._unsolicited_count = 0
        self._unsolicited_count += 1
        is_over_limit = self._unsolicited_count > MAX_UNSOLICITED_PER_SECOND
        await asyncio.sleep(1 - now % 1 if is_over_limit else 0)

    async def receive(self, text: bytes | str) -> bool:
        """Parse what the server sent and hand it to the dispatcher. Return whether it was a message."""
        message = _parse_message(text)
        if message:
            await self.deliver(message)
        if not isinstance(message, JSONRPCResponse | JSONRPCError):
            await self.throttle()
        return message is not None

    async def deliver(self, message: JSONRPCMessage) -> None:
        """Hand a parsed message to the dispatcher."""
        await self._inbound.send(SessionMessage(message))

    def close_input(self) -> None:
        """End the dispatcher's input, which fails every request that waits for a reply and ends the connection."""
        self._inbound.close()

    @asynccontextmanager
    async def run_transport(
        self,
        write: Callable[[bytes, dict[str, str]], Awaitable[None]],
        read: Callable[[], Awaitable[None]] | None = None,
    ) -> AsyncIterator[None]:
        """Run `read`, and pass each outgoing message and its headers to `write`, while this block runs.

        When reading or writing ends, the dispatcher's input is closed.
        """

        async def write_all() -> None:
            async for item in self._outbound:
                headers = getattr(item.metadata, "headers", None) or {}
                await write(item.message.model_dump_json(by_alias=True, exclude_unset=True).encode(), headers)

        tasks = [asyncio.create_task(self._run_then_close_input(work)) for work in (write_all, read) if work]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            self._outbound.close()

    async def _run_then_close_input(self, work: Callable[[], Awaitable[None]]) -> None:
        try:
            with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                await work()
        except UpstreamError as error:
            self.error = self.error or error
        finally:
            self.close_input()
