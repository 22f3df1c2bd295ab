"""Joins a transport that only carries messages to the SDK's dispatcher."""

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
NOT_VALID = "The server's answer is not valid MCP."
MAX_BRACKETS = 2_000_000


def check_bulk(text: bytes | bytearray | str) -> None:
    """Each `[]` costs twenty times its size once it is parsed."""
    if len(text) > MAX_BRACKETS:
        encoded = text.encode() if isinstance(text, str) else text
        if encoded.count(b"[") + encoded.count(b"{") > MAX_BRACKETS:
            raise UpstreamError(ErrorCause.TOO_MANY, f"{MAX_BRACKETS} brackets", may_have_run=True)


def _parse(text: bytes | str) -> JSONRPCMessage | None:
    check_bulk(text)
    try:
        return jsonrpc_message_adapter.validate_json(text, by_name=False)
    except ValueError:
        pass
    with suppress(ValueError, RecursionError):  # Better an error now than a caller left waiting.
        match json.loads(text):
            case {"jsonrpc": "2.0", "id": int(request_id)} as reply if "method" not in reply:
                error = ErrorData(code=INTERNAL_ERROR, message=NOT_VALID)
                return JSONRPCError(jsonrpc="2.0", id=request_id, error=error)
    return None


class MessageStreams:
    def __init__(self) -> None:
        self._inbound, self.read_stream = create_context_streams[SessionMessage | Exception](16)
        self.write_stream, self._outbound = create_context_streams[SessionMessage](16)
        self.failure: UpstreamError | None = None
        self._second, self._unasked = 0, 0

    async def pace(self) -> None:
        """For whatever a server sends unasked, so that a flood slows only its own connection."""
        now = time.monotonic()
        self._second, self._unasked = int(now), self._unasked + 1 if self._second == int(now) else 1
        await asyncio.sleep(1 - now % 1 if self._unasked > MAX_UNSOLICITED_PER_SECOND else 0)

    async def take(self, text: bytes | str) -> bool:
        """Whether it was a message."""
        if message := _parse(text):
            await self.deliver(message)
        if not isinstance(message, JSONRPCResponse | JSONRPCError):
            await self.pace()
        return message is not None

    def end(self) -> None:
        self._inbound.close()

    async def deliver(self, message: JSONRPCMessage) -> None:
        await self._inbound.send(SessionMessage(message))

    @asynccontextmanager
    async def pumping(
        self,
        write: Callable[[bytes, dict[str, str]], Awaitable[None]],
        read: Callable[[], Awaitable[None]] | None = None,
    ) -> AsyncIterator[None]:
        """When reading or writing ends, the dispatcher's input ends, which fails all that wait on it."""

        async def write_all() -> None:
            async for item in self._outbound:
                headers = getattr(item.metadata, "headers", None) or {}
                await write(item.message.model_dump_json(by_alias=True, exclude_unset=True).encode(), headers)

        async def pump(work: Callable[[], Awaitable[None]]) -> None:
            try:
                with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                    await work()
            except UpstreamError as failure:
                self.failure = self.failure or failure
            finally:
                self._inbound.close()

        pumps = [asyncio.create_task(pump(work)) for work in (write_all, read) if work]
        try:
            yield
        finally:
            for task in pumps:
                task.cancel()
            await asyncio.wait(pumps)
            self._outbound.close()
