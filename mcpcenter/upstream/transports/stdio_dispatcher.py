"""Exchanges messages with a process. Tool calls go straight down its pipe, and all else through the SDK."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from mcp.shared.dispatcher import CallOptions
from mcp.shared.exceptions import ConnectionClosedError
from mcp_types import CONNECTION_CLOSED, INTERNAL_ERROR, RequestId

from mcpcenter.policy.types import Json
from mcpcenter.upstream.errors import ErrorCause, UpstreamError
from mcpcenter.upstream.homes.one_call_at_a_time import TurnLock
from mcpcenter.upstream.transports.direct_dispatcher import (
    DirectDispatcher,
    ErrorBody,
    Message,
    decode_message,
    encode_message,
)
from mcpcenter.upstream.transports.streams import INVALID_REPLY_MESSAGE, MessageStreams


class StdioDispatcher(DirectDispatcher):
    """Writes to a process's standard input, and matches the lines of its output to the calls."""

    def __init__(self, streams: MessageStreams, stdin: asyncio.StreamWriter, turn_lock: TurnLock) -> None:
        super().__init__(streams)
        self._stdin = stdin
        self._turn_lock = turn_lock
        self._pending_calls: dict[str, asyncio.Future[Message | None]] = {}  # None means that the pipe has closed.

    async def send_raw_request(
        self,
        method: str,
        params: Mapping[str, Any] | None,
        opts: CallOptions | None = None,
        *,
        _related_request_id: RequestId | None = None,
    ) -> Json:
        if method == "tools/call":
            await self._drain()  # Or the calls to a process that has stopped reading would pile up here.
            release_turn = await self._turn_lock.acquire()
            try:
                if not self._closed:
                    return await self._send_call(method, params)
            finally:
                release_turn()
        return await super().send_raw_request(method, params, opts)

    async def notify(
        self,
        method: str,
        params: Mapping[str, Any] | None,
        opts: CallOptions | None = None,
        *,
        _related_request_id: RequestId | None = None,
    ) -> None:
        """Write a notification at once. In the SDK's queue, a later call could overtake it."""
        self._write_line(encode_message(method, params))

    async def write(self, message: bytes, headers: dict[str, str]) -> None:
        """Write a message from the SDK's queue. A pipe has no use for its headers."""
        self._write_line(message)
        await self._drain()

    async def receive(self, line: bytes) -> bool:
        """Handle one line of the process's output. Return whether it was a message."""
        try:
            message = decode_message(line)
        except UpstreamError as error:
            if error.cause is not ErrorCause.UNREADABLE:
                raise
            message = Message()
        if message.jsonrpc == "2.0":
            if message.method:
                await self._handle_server_message(message.method, message)
                return True
            if self._resolve_call(message.id, message):
                return True
        return await self._streams.receive(line)

    def _write_line(self, message: bytes) -> None:
        if not self._stdin.is_closing():
            with suppress(ConnectionError):  # The reader reports the exit.
                self._stdin.write(message + b"\n")

    async def _drain(self) -> None:
        with suppress(ConnectionError):
            await self._stdin.drain()

    async def _send_call(self, method: str, params: Mapping[str, Any] | None) -> Json:
        request_id = self._allocate_id()
        self._write_line(encode_message(method, params, request_id))
        pending: asyncio.Future[Message | None] = asyncio.get_running_loop().create_future()
        self._pending_calls[str(request_id)] = pending
        try:
            reply = await pending
        except asyncio.CancelledError:
            self._write_line(encode_message("notifications/cancelled", {"requestId": request_id}))
            raise
        finally:
            del self._pending_calls[str(request_id)]
        if reply is None:
            raise ConnectionClosedError(code=CONNECTION_CLOSED, message="Connection closed")
        return reply.get_result(request_id)

    def _resolve_call(self, request_id: object, reply: Message | None) -> bool:
        """Give a reply to the tool call that waits for it. Return False if the id is not that of a tool call."""
        pending = self._pending_calls.get(str(request_id))
        if pending is None:
            return False
        if not pending.done():
            pending.set_result(reply)
        return True

    def _resolve_pending(self, request_id: Any, outcome: Any) -> None:
        """Take a reply from the SDK. A tool call's reply comes this way only if it could not be decoded."""
        if not self._resolve_call(request_id, Message(error=ErrorBody(INTERNAL_ERROR, INVALID_REPLY_MESSAGE))):
            super()._resolve_pending(request_id, outcome)

    def _fan_out_closed(self) -> None:
        """Fail the tool calls too, when the SDK fails its own requests because the connection has closed."""
        super()._fan_out_closed()
        for request_id in self._pending_calls:
            self._resolve_call(request_id, None)
