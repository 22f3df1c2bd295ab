"""Joins a transport that only carries messages to the SDK's dispatcher."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
from mcp.shared._context_streams import create_context_streams
from mcp.shared.jsonrpc_dispatcher import JSONRPCDispatcher
from mcp.shared.message import SessionMessage
from mcp_types import JSONRPCMessage, jsonrpc_message_adapter

from mcpcenter.upstream.failure import Failure

Dispatcher = JSONRPCDispatcher[Any]


def parse(text: bytes | str) -> JSONRPCMessage | None:
    try:
        return jsonrpc_message_adapter.validate_json(text, by_name=False)
    except ValueError:
        return None


class Streams:
    def __init__(self) -> None:
        self._inbound, self.read_stream = create_context_streams[SessionMessage | Exception](16)
        self.write_stream, self._outbound = create_context_streams[SessionMessage](16)
        self.failure: Failure | None = None

    async def deliver(self, message: JSONRPCMessage) -> None:
        await self._inbound.send(SessionMessage(message))

    @asynccontextmanager
    async def pumping(
        self, write: Callable[[bytes], Awaitable[None]], read: Callable[[], Awaitable[None]] | None = None
    ) -> AsyncIterator[None]:
        """When reading or writing ends, the dispatcher's input ends, which fails all that wait on it."""

        async def write_all() -> None:
            async for item in self._outbound:
                await write(item.message.model_dump_json(by_alias=True, exclude_unset=True).encode())

        async def pump(work: Callable[[], Awaitable[None]]) -> None:
            try:
                with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                    await work()
            except Failure as failure:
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
