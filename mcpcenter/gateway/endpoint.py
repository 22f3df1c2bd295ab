"""The MCP endpoint over HTTP, for both eras. The SDK classifies and validates each message."""

from django.db import Error
from mcp.server.runner import modern_error_data
from mcp.shared.exceptions import MCPError
from mcp.shared.inbound import (
    ERROR_CODE_HTTP_STATUS,
    MCP_PROTOCOL_VERSION_HEADER,
    InboundLadderRejection,
    classify_inbound_request,
)
from mcp_types import INTERNAL_ERROR, INVALID_PARAMS, METHOD_NOT_FOUND, SERVER_INFO_META_KEY
from mcp_types.methods import validate_client_request
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS, LATEST_HANDSHAKE_VERSION
from msgspec import UNSET
from pydantic import ValidationError
from starlette.types import Receive, Scope, Send

from mcpcenter.calls.authentication import authenticate, confirm
from mcpcenter.calls.call import Refusal
from mcpcenter.calls.runtime import Runtime
from mcpcenter.gateway import handshake
from mcpcenter.gateway.exchange import Exchange, Headers, respond
from mcpcenter.gateway.methods import METHODS, Visit
from mcpcenter.gateway.request import Message, Rejection, check_site, read_message
from mcpcenter.gateway.sessions import Session, Sessions, host_fields
from mcpcenter.policy.decision import UNAUTHENTICATED, Code
from mcpcenter.policy.words import Json
from mcpcenter.queries.actor import Door
from mcpcenter.queries.wording import reason_text
from mcpcenter.upstream.handshake import CENTER_INFO
from mcpcenter.upstream.http import SESSION_HEADER

REQUEST_CANCELLED = -32800


class Gateway:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._sessions = Sessions()

    async def __call__(self, scope: Scope, receive: Receive, send: Send, role: str | None, server: str | None) -> None:
        headers = _headers(scope)
        stateless = (
            headers.get(MCP_PROTOCOL_VERSION_HEADER, LATEST_HANDSHAKE_VERSION) not in HANDSHAKE_PROTOCOL_VERSIONS
        )
        origin = {"door": Door.GATEWAY, "source": scope["client"][0] if scope.get("client") else None}
        exchange: Exchange | None = None
        request_id = None
        try:
            check_site(headers)
            caller = await authenticate(self._runtime, headers.get("authorization", ""), role, origin)
            message = await read_message(headers, receive) if scope["method"] == "POST" else None
            request_id = message.id if message and message.id is not UNSET else None
            accept = headers.get("accept", "*/*")
            can_stream = "text/event-stream" in accept or "*/*" in accept
            exchange = Exchange(receive, send, can_stream=can_stream, stateless=stateless)
            visit = Visit(self._runtime, caller, server, headers, origin, stateless, exchange)
            status, reply = await self._serve(visit, scope["method"], message)
            extra: Headers = []
        except (Rejection, Refusal, Error) as trouble:
            status, error, extra = _turned_away(trouble)
            reply = {"jsonrpc": "2.0", "id": request_id, "error": error}
        finally:
            if exchange:
                exchange.stop_watching()
        if exchange:
            exchange.headers += extra
            await exchange.finish(status, reply)
        else:
            await respond(send, status, reply, extra)

    async def _serve(self, visit: Visit, http_method: str, message: Message | None) -> tuple[int, Json | None]:
        if message is None:
            if visit.stateless or http_method != "DELETE":
                raise Rejection(405, "Method Not Allowed")
            self._session(visit).ended = True
            return 200, None
        if message.method is None or message.id is UNSET:
            if not visit.stateless:
                _take_notice(self._session(visit), message)
            return 202, None
        if visit.stateless:
            return await _answer(visit, message.id, message.method, message.params, _classify(visit, message))
        if message.method == "initialize":
            return await self._initialize(visit, message.id, message.params)
        session = self._session(visit)
        visit.origin |= session.origin
        session.requests[message.id] = visit.exchange
        try:
            return await _answer(visit, message.id, message.method, message.params, session.version)
        finally:
            session.requests.pop(message.id, None)

    def _session(self, visit: Visit) -> Session:
        return self._sessions.find(visit.caller.token_id or 0, visit.headers.get(SESSION_HEADER))

    async def _initialize(self, visit: Visit, request_id: int | str, params: Json | None) -> tuple[int, Json]:
        status, reply = await _answer(visit, request_id, "initialize", params, LATEST_HANDSHAKE_VERSION)
        if params and "result" in reply:
            version = reply["result"]["protocolVersion"]
            session_id = self._sessions.open(visit.caller.token_id or 0, version, params["clientInfo"])
            visit.exchange.headers.append((SESSION_HEADER.encode(), session_id.encode()))
        return status, reply


def _headers(scope: Scope) -> dict[str, str]:
    """A repeated header is joined, as HTTP says, so that it matches nothing that is compared with it."""
    headers: dict[str, str] = {}
    for raw_name, raw_value in scope["headers"]:
        name, value = raw_name.decode("latin-1"), raw_value.decode("latin-1").strip(" \t")
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    return headers


def _classify(visit: Visit, message: Message) -> str:
    route = classify_inbound_request({"method": message.method, "params": message.params}, headers=visit.headers)
    if isinstance(route, InboundLadderRejection):
        raise Rejection(ERROR_CODE_HTTP_STATUS[route.code], route.message, route.code, route.data)
    visit.origin |= host_fields(route.client_info)
    return route.protocol_version


def _take_notice(session: Session, message: Message) -> None:
    match message:
        case Message(method="notifications/cancelled", params={"requestId": int() | str() as request_id}):
            # OpenCode cancels calls that have succeeded; those are no longer here.
            if line := session.requests.get(request_id):
                line.leave(cancelled=True)


async def _answer(
    visit: Visit, request_id: int | str, method: str, params: Json | None, version: str
) -> tuple[int, Json]:
    reply: Json = {"jsonrpc": "2.0", "id": request_id}
    try:
        if handler := METHODS.get(method):
            _validate(method, version, params)
            result = await handler(visit, params or {})
        else:
            await confirm(visit.runtime, visit.caller, visit.origin)
            result = await handshake.answer(request_id, method, params, version)
    except (MCPError, ValidationError) as failure:
        error = modern_error_data(failure)
        # With these codes a status of 400 means a malformed request, which a server's own error is not.
        is_servers = isinstance(failure, MCPError) and error.code == INVALID_PARAMS
        status = ERROR_CODE_HTTP_STATUS.get(error.code, 200) if visit.stateless and not is_servers else 200
        return status, reply | {"error": error.model_dump(exclude_none=True)}
    if visit.exchange.gone.done() and visit.exchange.gone.result():
        return 200, reply | {"error": {"code": REQUEST_CANCELLED, "message": "Request cancelled"}}
    return 200, reply | {"result": _for_era(result, visit.stateless)}


def _validate(method: str, version: str, params: Json | None) -> None:
    try:
        validate_client_request(method, version, params)
    except KeyError:
        raise MCPError(METHOD_NOT_FOUND, "Method not found", method) from None


def _for_era(result: Json, stateless: bool) -> Json:
    if not stateless:
        result.pop("resultType", None)
        return result
    result.setdefault("resultType", "complete")
    if isinstance(meta := result.setdefault("_meta", {}), dict):
        meta.setdefault(SERVER_INFO_META_KEY, CENTER_INFO)
    return result


def _turned_away(trouble: Rejection | Refusal | Error) -> tuple[int, Json, Headers]:
    if isinstance(trouble, Rejection):
        return trouble.status, trouble.error, [(b"allow", b"POST")] if trouble.status == 405 else []
    if isinstance(trouble, Error):
        return 503, {"code": INTERNAL_ERROR, "message": reason_text(Code.LOG_UNAVAILABLE)}, []
    code = trouble.reason.code
    error = {"code": -32001, "message": reason_text(code, trouble.reason.details), "data": {"reason": code}}
    if code not in UNAUTHENTICATED:
        return 403, error, []
    challenge = "" if code is Code.TOKEN_MISSING else f', error="invalid_token", error_description="{code}"'
    return 401, error, [(b"www-authenticate", f'Bearer realm="MCP Center"{challenge}'.encode())]
