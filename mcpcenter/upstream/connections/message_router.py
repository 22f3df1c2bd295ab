"""Sends requests on one connection, and routes what the server sends meanwhile to the right host."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from contextvars import ContextVar
from itertools import count
from typing import Any

from mcp.shared import inbound
from mcp.shared.dispatcher import DispatchContext
from mcp.shared.exceptions import MCPError
from mcp_types import (
    CLIENT_CAPABILITIES_META_KEY,
    CLIENT_INFO_META_KEY,
    INVALID_REQUEST,
    LOG_LEVEL_META_KEY,
    METHOD_NOT_FOUND,
    PROTOCOL_VERSION_META_KEY,
)

from mcpcenter.policy.types import Json
from mcpcenter.upstream.connections.handshake import CENTER_INFO, HandshakeResult
from mcpcenter.upstream.errors import ErrorCause, UpstreamError
from mcpcenter.upstream.request import LOWEST_LOG_LEVEL, REQUIRED_CAPABILITIES, Relay, UpstreamRequest
from mcpcenter.upstream.transports.streams import Dispatcher

MAX_INPUT_ROUNDS = 25
CALL_NOTIFICATIONS = ("notifications/message", "notifications/elicitation/complete")

# Over HTTP, what a server sends on a request's own stream is handled in that request's context.
_current_relay: ContextVar[Relay | None] = ContextVar("current_relay", default=None)


class MessageRouter:
    """Tracks the requests that are running on one connection, and the relay of each."""

    # The connection sets these two while it opens.
    dispatcher: Dispatcher
    handshake: HandshakeResult

    def __init__(self, default_relay: Relay, *, is_shared: bool) -> None:
        self.subscriptions_acknowledged = asyncio.Event()
        self.default_relay = default_relay  # It gets what belongs to no request.
        self._is_shared = is_shared
        self._relays: dict[int, Relay] = {}
        self._numbers = count(1)
        self._log_level = LOWEST_LOG_LEVEL

    def register(self, relay: Relay) -> int:
        """Count a request as running, and return its number.

        This is done before the handshake, since servers ask for roots right after it.
        """
        number = next(self._numbers)
        self._relays[number] = relay
        return number

    def unregister(self, number: int) -> None:
        del self._relays[number]

    @property
    def is_busy(self) -> bool:
        return bool(self._relays)

    async def request(self, request: UpstreamRequest, number: int) -> Json:
        """Send a request, and send it again with the host's answers for as long as the server asks for input."""
        relay = request.relay
        params = request.params
        if relay.wants_progress:
            params = _add_meta(params, {"progressToken": f"call-{number}"})
        reset_token = _current_relay.set(relay)
        try:
            await self._set_log_level(relay.log_level)
            result = await self.send(request.method, params, relay, request.headers)
            for _ in range(MAX_INPUT_ROUNDS):
                if result.get("resultType") != "input_required":
                    return result
                next_params = {key: value for key, value in params.items() if key != "inputResponses"}
                next_params |= await _collect_inputs(result, relay)
                result = await self.send(request.method, next_params, relay, request.headers)
            raise UpstreamError(ErrorCause.TOO_MANY, f"{MAX_INPUT_ROUNDS} rounds of input", may_have_run=True)
        finally:
            _current_relay.reset(reset_token)

    async def send(self, method: str, params: Json, relay: Relay, headers: Mapping[str, str] = {}) -> Json:
        """Send one JSON-RPC request, with the headers and metadata that the protocol version requires."""
        all_headers = {**headers, inbound.MCP_PROTOCOL_VERSION_HEADER: self.handshake.version}
        if self.handshake.is_stateless:
            meta = {
                PROTOCOL_VERSION_META_KEY: self.handshake.version,
                CLIENT_INFO_META_KEY: CENTER_INFO,
                CLIENT_CAPABILITIES_META_KEY: relay.capabilities,
            }
            if log_level := relay.log_level:
                meta[LOG_LEVEL_META_KEY] = log_level
            params = _add_meta(params, meta)
            all_headers[inbound.MCP_METHOD_HEADER] = method
            if name_key := inbound.NAME_BEARING_METHODS.get(method):
                all_headers[inbound.MCP_NAME_HEADER] = inbound.encode_header_value(params[name_key])
        return await self.dispatcher.send_raw_request(method, params, {"headers": all_headers})

    async def handle_request(
        self, context: DispatchContext[Any], method: str, params: Mapping[str, Any] | None
    ) -> Json:
        """Answer a request from the server, by asking the host that it is meant for."""
        if method == "ping":
            return {}
        if method not in REQUIRED_CAPABILITIES:
            raise MCPError(METHOD_NOT_FOUND, "Method not found", method)
        answers = await self._find_relay().ask({"input": {"method": method, "params": dict(params or {})}})
        answer = answers.get("input")
        if not isinstance(answer, dict):
            raise MCPError(INVALID_REQUEST, "The host gave no answer.")
        return answer

    def handle_notification(self, method: str, params: Mapping[str, Any] | None) -> bool:
        """Pass on a notification from the server, and return True to tell the dispatcher that it is handled.

        This is called in the order of arrival, so a notification never comes after its call's result.
        """
        params = dict(params or {})
        if method == "notifications/progress":
            if relay := self._find_progress_relay(params.get("progressToken")):
                relay.notify(method, params)
        elif method == "notifications/subscriptions/acknowledged":
            self.subscriptions_acknowledged.set()
        elif method in CALL_NOTIFICATIONS:
            self._find_relay().notify(method, params)
        elif method != "notifications/cancelled":
            self.default_relay.notify(method, params)
        return True

    async def ignore_notification(
        self, context: DispatchContext[Any], method: str, params: Mapping[str, Any] | None
    ) -> None:
        """Do nothing, since `handle_notification` has already seen every notification."""

    async def _set_log_level(self, level: str | None) -> None:
        """Tell the server a host's log level, if the session is that host's alone and the level has changed."""
        if level and level != self._log_level and not self.handshake.is_stateless and not self._is_shared:
            self._log_level = level
            if "logging" in self.handshake.capabilities:
                with suppress(MCPError):
                    await self.send("logging/setLevel", {"level": level}, self.default_relay)

    def _find_relay(self) -> Relay:
        """Return the relay of the request that a message from the server belongs to, or else of the latest one."""
        if relay := _current_relay.get():
            return relay
        if self._is_shared:  # A guess could reach the wrong member.
            return self.default_relay
        return next(reversed(self._relays.values()), self.default_relay)

    def _find_progress_relay(self, progress_token: object) -> Relay | None:
        number = str(progress_token).removeprefix("call-")
        if number.isdecimal() and len(number) < 18:
            return self._relays.get(int(number))
        return None


def _add_meta(params: Json, meta: Json) -> Json:
    return params | {"_meta": params.get("_meta", {}) | meta}


async def _collect_inputs(result: Json, relay: Relay) -> Json:
    """Ask the host for what an `input_required` result wants, and return the parameters that the next round adds."""
    requests = result.get("inputRequests") or {}
    if not isinstance(requests, dict) or not all(isinstance(request, dict) for request in requests.values()):
        raise UpstreamError(ErrorCause.UNREADABLE, "inputRequests", may_have_run=True)
    state = {"requestState": result["requestState"]} if "requestState" in result else {}
    if not requests:
        await asyncio.sleep(0.1)  # The server only wants to be asked again.
        return state
    return state | {"inputResponses": await relay.ask(requests)}
