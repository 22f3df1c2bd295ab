"""The MCP endpoint over HTTP, for both eras. The SDK classifies and validates each message."""

import re
from urllib.parse import quote

from django.db import Error
from mcp.server.runner import modern_error_data
from mcp.shared.exceptions import MCPError
from mcp.shared.inbound import (
    ERROR_CODE_HTTP_STATUS,
    MCP_PROTOCOL_VERSION_HEADER,
    InboundLadderRejection,
    classify_inbound_request,
)
from mcp_types import INTERNAL_ERROR, INVALID_PARAMS, LOG_LEVEL_META_KEY, METHOD_NOT_FOUND, SERVER_INFO_META_KEY
from mcp_types.methods import validate_client_request
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS, LATEST_HANDSHAKE_VERSION
from msgspec import UNSET
from msgspec.structs import replace
from pydantic import ValidationError
from starlette.types import Receive, Scope, Send

from mcpcenter.calls.call import CallerRejected, Origin, owner_of
from mcpcenter.calls.relay.host_capabilities import filter_capabilities
from mcpcenter.calls.service import CallService
from mcpcenter.gateway import handshake, streams
from mcpcenter.gateway.methods import METHODS
from mcpcenter.gateway.request import HttpError, Message, check_site, read_headers, read_message
from mcpcenter.gateway.request_context import RequestContext
from mcpcenter.gateway.response import Headers, HttpChannel
from mcpcenter.gateway.sessions import Session, SessionStore, host_fields
from mcpcenter.policy.decision import UNAUTHENTICATED_CODES, ReasonCode
from mcpcenter.policy.listing.tool_lists import CONTINUE_TOOL
from mcpcenter.policy.types import Json
from mcpcenter.queries.auth.actor import Interface
from mcpcenter.queries.auth.oauth_tokens import get_public_origin
from mcpcenter.queries.messages import format_reason
from mcpcenter.upstream.connections.handshake import CENTER_INFO
from mcpcenter.upstream.transports.streamable_http import SESSION_HEADER

REQUEST_CANCELLED = -32800
Reply = tuple[int, Json | None]  # An HTTP status, and the `result` or `error` that goes with it.


class Gateway:
    def __init__(self, service: CallService) -> None:
        self._service = service
        self._sessions = SessionStore()

    async def __call__(self, scope: Scope, receive: Receive, send: Send, address: re.Match[str]) -> None:
        server, is_local = address["server"], bool(address["local"])
        headers = read_headers(scope)
        version = headers.get(MCP_PROTOCOL_VERSION_HEADER, LATEST_HANDSHAKE_VERSION)
        origin = Origin(Interface.GATEWAY, scope["client"][0] if scope.get("client") else None)
        exchange = HttpChannel(
            receive, send, headers.get("accept", "*/*"), stateless=version not in HANDSHAKE_PROTOCOL_VERSIONS
        )
        try:
            check_site(headers)
            if is_local and not exchange.stateless:
                raise HttpError(400, "This address is for the center's client. Have the host start its `run`.")
            caller = await self._service.authenticator.authenticate(headers.get("authorization", ""), address, origin)
            message = await read_message(headers, receive, is_local) if scope["method"] == "POST" else None
            # Whoever has lost a role since a call started must still hear what became of that call.
            if not (message and message.method == "tools/call" and (message.params or {}).get("name") == CONTINUE_TOOL):
                await self._service.authenticator.check_role(caller, origin)
            token = self._service.snapshot.tokens.get(caller.token_id or 0)
            exchange.begin(token.wait_seconds if token else None)
            visit = RequestContext(self._service, caller, server, headers, origin, exchange)
            status, answer = await (self._post(visit, message) if message else self._other(visit, scope["method"]))
        except (HttpError, CallerRejected, Error) as trouble:
            status, answer, extra = _turned_away(trouble, headers.get("host", ""), scope["path"])
            exchange.headers += extra
        finally:
            exchange.stop_watching()
        await exchange.finish(status, answer)

    async def _other(self, visit: RequestContext, http_method: str) -> Reply:
        if visit.exchange.stateless or http_method not in ("GET", "DELETE"):
            raise HttpError(405, "Method Not Allowed")
        session = self._join(visit)
        if http_method == "GET":
            await streams.stream_session(visit, session)
        else:
            session.ended = True
            for line in filter(None, [session.stream, *session.requests.values()]):
                line.disconnect(cancelled=True)
        return 200, None

    async def _post(self, visit: RequestContext, message: Message) -> Reply:
        exchange = visit.exchange
        if message.method is None or message.id is UNSET:
            if not exchange.stateless:
                _take_notice(visit, self._join(visit), message)
            return 202, None
        exchange.request_id = message.id
        if exchange.stateless:
            return await _answer(visit, message.method, message.params, _classify(visit, message))
        if message.method == "initialize":
            return await self._initialize(visit, message.params)
        session = self._join(visit)
        session.requests[message.id] = exchange
        try:
            return await _answer(visit, message.method, message.params, session.version)
        finally:
            session.requests.pop(message.id, None)

    def _join(self, visit: RequestContext) -> Session:
        session = self._sessions.find(owner_of(visit.caller), visit.headers.get(SESSION_HEADER))
        visit.origin = replace(visit.origin, **session.origin)
        visit.exchange.session, visit.exchange.capabilities = session, session.capabilities
        return session

    async def _initialize(self, visit: RequestContext, params: Json | None) -> Reply:
        status, answer = await _answer(visit, "initialize", params, LATEST_HANDSHAKE_VERSION)
        if params and answer and "result" in answer:
            session_id, session = self._sessions.open(
                owner_of(visit.caller), answer["result"]["protocolVersion"], params
            )
            session.lists = self._service.subscribers.hash_lists(visit.caller, visit.server)
            visit.exchange.headers.append((SESSION_HEADER.encode(), session_id.encode()))
        return status, answer


def _classify(visit: RequestContext, message: Message) -> str:
    route = classify_inbound_request({"method": message.method, "params": message.params}, headers=visit.headers)
    if isinstance(route, InboundLadderRejection):
        raise HttpError(ERROR_CODE_HTTP_STATUS[route.code], route.message, route.code, route.data)
    assert message.params
    visit.origin = replace(visit.origin, **host_fields(route.client_info))
    visit.exchange.capabilities = filter_capabilities(route.client_capabilities) if route.client_capabilities else {}
    visit.exchange.asked_log_level = message.params["_meta"].get(LOG_LEVEL_META_KEY)
    return route.protocol_version


def _take_notice(visit: RequestContext, session: Session, message: Message) -> None:
    match message:
        case Message(method="notifications/cancelled", params={"requestId": int() | str() as request_id}):
            # OpenCode cancels calls that have succeeded; those are no longer here.
            if line := session.requests.get(request_id):
                line.disconnect(cancelled=True)
        case Message(method="notifications/roots/list_changed" as method):
            visit.service.notify_servers(owner_of(visit.caller), method)
        case Message(method=None, id=str() as question) if question in session.questions:
            session.questions.pop(question).set_result({"result": message.result or {}, "error": message.error})


async def _answer(visit: RequestContext, method: str, params: Json | None, version: str) -> Reply:
    exchange = visit.exchange
    try:
        if handler := METHODS.get(method):
            _validate(method, version, params)
            result = await handler(visit, params or {})
        else:
            await visit.service.authenticator.revalidate(visit.caller, visit.origin)
            result = await handshake.answer(visit, method, params, version)
            origin = visit.origin
            if origin.host is None:  # Before there is a session, only `initialize` names the host.
                origin = replace(origin, **host_fields((params or {}).get("clientInfo")))
            await visit.service.authenticator.record_connection(visit.caller, origin)
    except (MCPError, ValidationError) as failure:
        error = modern_error_data(failure)
        # With this code a status of 400 means a malformed request, which a server's own error is not.
        is_servers = isinstance(failure, MCPError) and error.code == INVALID_PARAMS
        status = ERROR_CODE_HTTP_STATUS.get(error.code, 200) if exchange.stateless and not is_servers else 200
        return status, {"error": error.model_dump(exclude_none=True)}
    if exchange.is_cancelled:
        return 200, {"error": {"code": REQUEST_CANCELLED, "message": "Request cancelled"}}
    return 200, {"result": _for_era(result, exchange.stateless)}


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


def _turned_away(trouble: HttpError | CallerRejected | Error, host: str, path: str) -> tuple[int, Json, Headers]:
    if isinstance(trouble, HttpError):
        return trouble.status, {"error": trouble.error}, [(b"allow", b"POST")] if trouble.status == 405 else []
    if isinstance(trouble, Error):
        return 503, {"error": {"code": INTERNAL_ERROR, "message": format_reason(ReasonCode.LOG_UNAVAILABLE)}}, []
    code = trouble.reason.code
    answer = {
        "error": {"code": -32001, "message": format_reason(code, trouble.reason.details), "data": {"reason": code}}
    }
    if code not in UNAUTHENTICATED_CODES:
        return 403, answer, []
    challenge = "" if code is ReasonCode.TOKEN_MISSING else f', error="invalid_token", error_description="{code}"'
    challenge += f', resource_metadata="{get_public_origin(host)}/.well-known/oauth-protected-resource{quote(path)}"'
    return 401, answer, [(b"www-authenticate", f'Bearer realm="MCP Center"{challenge}'.encode())]
