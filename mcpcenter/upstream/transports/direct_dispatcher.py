"""Sending a call straight from its caller's task. The SDK's queues and models would cost a third of it."""

from collections.abc import Mapping
from typing import Any

import msgspec
from mcp.shared.dispatcher import run_notify_intercept
from mcp.shared.exceptions import MCPError
from mcp_types import JSONRPCNotification, JSONRPCRequest

from mcpcenter.policy.types import Json
from mcpcenter.upstream.errors import ErrorCause, UpstreamError
from mcpcenter.upstream.transports.streams import Dispatcher, MessageStreams, check_bulk


class ErrorBody(msgspec.Struct):
    code: int
    message: str = ""
    data: Any = None


class Message(msgspec.Struct):
    jsonrpc: Any = None
    id: int | str | None = None
    method: str | None = None
    params: Json | None = None
    result: Json | None = None
    error: ErrorBody | None = None

    def result_for(self, request_id: int) -> Json:
        if self.error:
            raise MCPError(self.error.code, self.error.message, self.error.data)
        if self.result is None or self.id not in (request_id, str(request_id)):
            raise UpstreamError(ErrorCause.UNREADABLE, "it is not the answer to this request", may_have_run=True)
        return self.result


_decoder = msgspec.json.Decoder(Message)


def decode_message(text: bytes | bytearray | str) -> Message:
    check_bulk(text)
    try:
        return _decoder.decode(text)
    except (ValueError, RecursionError) as error:
        raise UpstreamError(ErrorCause.UNREADABLE, error, may_have_run=True) from None


def encode_message(method: str, params: Mapping[str, Any] | None, **more: int) -> bytes:
    return msgspec.json.encode({"jsonrpc": "2.0", **more, "method": method, "params": params or {}})


class DirectDispatcher(Dispatcher):
    def __init__(self, streams: MessageStreams) -> None:
        super().__init__(streams.read_stream, streams.write_stream)
        self._streams = streams

    async def _pass_on(self, method: str, message: Message) -> None:
        if message.id is not None:
            await self._streams.deliver(
                JSONRPCRequest(jsonrpc="2.0", id=message.id, method=method, params=message.params)
            )
        elif method == "notifications/cancelled":
            await self._streams.deliver(JSONRPCNotification(jsonrpc="2.0", method=method, params=message.params))
        else:
            run_notify_intercept(self._on_notify_intercept, method, message.params)
        await self._streams.pace()
