"""Talking to a process. Tool calls go straight down its pipe, and all else through the SDK."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from mcp.shared.dispatcher import CallOptions
from mcp.shared.exceptions import ConnectionClosedError
from mcp_types import CONNECTION_CLOSED, INTERNAL_ERROR, RequestId

from mcpcenter.policy.types import Json
from mcpcenter.upstream.errors import ErrorCause, UpstreamError
from mcpcenter.upstream.homes.turns import TurnLock
from mcpcenter.upstream.transports.direct_dispatcher import (
    DirectDispatcher,
    ErrorBody,
    Message,
    decode_message,
    encode_message,
)
from mcpcenter.upstream.transports.streams import NOT_VALID, MessageStreams


class StdioDispatcher(DirectDispatcher):
    def __init__(
        self,
        streams: MessageStreams,
        send_line: Callable[[bytes], None],
        drain: Callable[[], Awaitable[None]],
        turns: TurnLock,
    ) -> None:
        super().__init__(streams)
        self._send_line, self._drain = send_line, drain
        self._turns = turns
        self._calls: dict[str, asyncio.Future[Message | None]] = {}  # None is for a pipe that has closed.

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
            end_turn = await self._turns.take()
            try:
                if not self._closed:
                    return await self._call(method, params)
            finally:
                end_turn()
        return await super().send_raw_request(method, params, opts)

    async def _call(self, method: str, params: Mapping[str, Any] | None) -> Json:
        request_id = self._allocate_id()
        self._send_line(encode_message(method, params, id=request_id))
        waiting: asyncio.Future[Message | None] = asyncio.get_running_loop().create_future()
        self._calls[str(request_id)] = waiting
        try:
            reply = await waiting
        except asyncio.CancelledError:
            self._send_line(encode_message("notifications/cancelled", {"requestId": request_id}))
            raise
        finally:
            del self._calls[str(request_id)]
        if reply is None:
            raise ConnectionClosedError(code=CONNECTION_CLOSED, message="Connection closed")
        return reply.result_for(request_id)

    async def notify(
        self,
        method: str,
        params: Mapping[str, Any] | None,
        opts: CallOptions | None = None,
        *,
        _related_request_id: RequestId | None = None,
    ) -> None:
        """Not by the queue, where a call could overtake it."""
        self._send_line(encode_message(method, params))

    async def take(self, line: bytes) -> bool:
        """Whether it was a message."""
        try:
            message = decode_message(line)
        except UpstreamError as failure:
            if failure.cause is not ErrorCause.UNREADABLE:
                raise
            message = Message()
        if message.jsonrpc == "2.0" and message.method:
            await self._pass_on(message.method, message)
            return True
        return (message.jsonrpc == "2.0" and self._answer(message.id, message)) or await self._streams.take(line)

    def _answer(self, request_id: object, reply: Message | None) -> bool:
        if (waiting := self._calls.get(str(request_id))) and not waiting.done():
            waiting.set_result(reply)
        return waiting is not None

    def _resolve_pending(self, request_id: Any, outcome: Any) -> None:
        """A call's answer comes this way only if it could not be read."""
        if not self._answer(request_id, Message(error=ErrorBody(INTERNAL_ERROR, NOT_VALID))):
            super()._resolve_pending(request_id, outcome)

    def _fan_out_closed(self) -> None:
        super()._fan_out_closed()
        for request_id in self._calls:
            self._answer(request_id, None)
