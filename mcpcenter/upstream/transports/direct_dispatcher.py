"""Helps to send a request from its caller's task. The SDK's queues and models cost a third of a call."""

from collections.abc import Mapping
from typing import Any

import msgspec
from mcp.shared.dispatcher import run_notify_intercept
from mcp.shared.exceptions import MCPError
from mcp_types import JSONRPCNotification, JSONRPCRequest

from mcpcenter.policy.types import Json
from mcpcenter.upstream.errors import ErrorCause, UpstreamError
from mcpcenter.upstream.transports.streams import Dispatcher, MessageStreams, check_bracket_count


class ErrorBody(msgspec.Struct):
    """Holds the `error` member of a JSON-RPC reply."""

    code: int
    message: str = ""
    data: Any = None


class Message(msgspec.Struct):
    """Holds any JSON-RPC message: a request, a notification or a reply."""

    jsonrpc: Any = None
    id: int | str | None = None
    method: str | None = None
    params: Json | None = None
    result: Json | None = None
    error: ErrorBody | None = None

    def get_result(self, request_id: int) -> Json:
        """Return the result of this reply to `request_id`, or raise its error."""
        if self.error:
            raise MCPError(self.error.code, self.error.message, self.error.data)
        if self.result is None or self.id not in (request_id, str(request_id)):
            raise UpstreamError(ErrorCause.UNREADABLE, "it is not the answer to this request", may_have_run=True)
        return self.result


_decoder = msgspec.json.Decoder(Message)


def decode_message(text: bytes | bytearray | str) -> Message:
    """Parse a message from a server, or raise `UpstreamError`."""
    check_bracket_count(text)
    try:
        return _decoder.decode(text)
    except (ValueError, RecursionError) as error:
        raise UpstreamError(ErrorCause.UNREADABLE, error, may_have_run=True) from None


def encode_message(method: str, params: Mapping[str, Any] | None, request_id: int | None = None) -> bytes:
    """Return a request as JSON or, without `request_id`, a notification."""
    if request_id is None:
        return msgspec.json.encode({"jsonrpc": "2.0", "method": method, "params": params or {}})
    return msgspec.json.encode({"jsonrpc": "2.0", "id": request_id, "method": method, "params": params or {}})


class DirectDispatcher(Dispatcher):
    """Provides what is common to the dispatchers that send requests and read replies without the SDK's queues."""

    def __init__(self, streams: MessageStreams) -> None:
        super().__init__(streams.read_stream, streams.write_stream)
        self._streams = streams

    async def _handle_server_message(self, method: str, message: Message) -> None:
        """Hand a server's request or cancellation to the SDK, and any other notification straight to its handler."""
        if message.id is not None:
            request = JSONRPCRequest(jsonrpc="2.0", id=message.id, method=method, params=message.params)
            await self._streams.deliver(request)
        elif method == "notifications/cancelled":
            await self._streams.deliver(JSONRPCNotification(jsonrpc="2.0", method=method, params=message.params))
        else:
            run_notify_intercept(self._on_notify_intercept, method, message.params)
        await self._streams.throttle()
