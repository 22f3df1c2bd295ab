"""Requests on one connection, in either era, and what the server says and asks meanwhile."""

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
ABOUT_A_CALL = ("notifications/message", "notifications/elicitation/complete")

# Over HTTP, what a server sends on a request's own stream is handled in that request's context.
_asker: ContextVar[Relay | None] = ContextVar("asker", default=None)


class MessageRouter:
    dispatcher: Dispatcher
    terms: HandshakeResult

    def __init__(self, standing: Relay, *, is_shared: bool) -> None:
        self.acknowledged = asyncio.Event()
        self.standing = standing  # For what belongs to no request.
        self._is_shared = is_shared
        self._active: dict[int, Relay] = {}
        self._numbers = count(1)
        self._log_level = LOWEST_LOG_LEVEL

    def enter(self, relay: Relay) -> int:
        """From before the handshake, since servers ask for roots right after it."""
        self._active[number := next(self._numbers)] = relay
        return number

    def leave(self, number: int) -> None:
        del self._active[number]

    @property
    def is_busy(self) -> bool:
        return bool(self._active)

    async def request(self, errand: UpstreamRequest, number: int) -> Json:
        relay, params = errand.relay, errand.params
        if relay.wants_progress:
            params = params | {"_meta": params.get("_meta", {}) | {"progressToken": f"call-{number}"}}
        reset = _asker.set(relay)
        try:
            await self._set_log_level(relay.log_level)
            result = await self.send(errand.method, params, relay, errand.headers)
            for _ in range(MAX_INPUT_ROUNDS):
                if result.get("resultType") != "input_required":
                    return result
                first = {key: value for key, value in params.items() if key != "inputResponses"}
                result = await self.send(errand.method, first | await _inputs(result, relay), relay, errand.headers)
            raise UpstreamError(ErrorCause.TOO_MANY, f"{MAX_INPUT_ROUNDS} rounds of input", may_have_run=True)
        finally:
            _asker.reset(reset)

    async def send(self, method: str, params: Json, relay: Relay, headers: Mapping[str, str] = {}) -> Json:
        stamped = {**headers, inbound.MCP_PROTOCOL_VERSION_HEADER: self.terms.version}
        if self.terms.stateless:
            envelope = {
                PROTOCOL_VERSION_META_KEY: self.terms.version,
                CLIENT_INFO_META_KEY: CENTER_INFO,
                CLIENT_CAPABILITIES_META_KEY: relay.capabilities,
            } | ({LOG_LEVEL_META_KEY: relay.log_level} if relay.log_level else {})
            params = params | {"_meta": params.get("_meta", {}) | envelope}
            stamped[inbound.MCP_METHOD_HEADER] = method
            if key := inbound.NAME_BEARING_METHODS.get(method):
                stamped[inbound.MCP_NAME_HEADER] = inbound.encode_header_value(params[key])
        return await self.dispatcher.send_raw_request(method, params, {"headers": stamped})

    async def _set_log_level(self, level: str | None) -> None:
        if level and level != self._log_level and not self.terms.stateless and not self._is_shared:
            self._log_level = level
            if "logging" in self.terms.capabilities:
                with suppress(MCPError):
                    await self.send("logging/setLevel", {"level": level}, self.standing)

    def _addressee(self) -> Relay:
        """On a shared connection, a message that names no request could reach the wrong member."""
        if asker := _asker.get():
            return asker
        return self.standing if self._is_shared else next(reversed(self._active.values()), self.standing)

    async def answer(self, context: DispatchContext[Any], method: str, params: Mapping[str, Any] | None) -> Json:
        if method == "ping":
            return {}
        if method not in REQUIRED_CAPABILITIES:
            raise MCPError(METHOD_NOT_FOUND, "Method not found", method)
        answers = await self._addressee().ask({"input": {"method": method, "params": dict(params or {})}})
        if not isinstance(answer := answers.get("input"), dict):
            raise MCPError(INVALID_REQUEST, "The host gave no answer.")
        return answer

    def notice(self, method: str, params: Mapping[str, Any] | None) -> bool:
        """Called in the order of arrival, so a notification never comes after its call's result."""
        given = dict(params or {})
        if method == "notifications/progress":
            number = str(given.get("progressToken")).removeprefix("call-")
            if number.isdecimal() and len(number) < 18 and (relay := self._active.get(int(number))):
                relay.notify(method, given)
        elif method == "notifications/subscriptions/acknowledged":
            self.acknowledged.set()
        elif method != "notifications/cancelled":
            (self._addressee() if method in ABOUT_A_CALL else self.standing).notify(method, given)
        return True

    async def ignore(self, context: DispatchContext[Any], method: str, params: Mapping[str, Any] | None) -> None:
        """`notice` has had every notification already."""


async def _inputs(result: Json, relay: Relay) -> Json:
    """What the next round adds to a request that the server has put off."""
    requests = result.get("inputRequests") or {}
    if not isinstance(requests, dict) or not all(isinstance(request, dict) for request in requests.values()):
        raise UpstreamError(ErrorCause.UNREADABLE, "inputRequests", may_have_run=True)
    state = {"requestState": result["requestState"]} if "requestState" in result else {}
    if not requests:
        await asyncio.sleep(0.1)  # The server only wants to be asked again.
        return state
    return state | {"inputResponses": await relay.ask(requests)}
