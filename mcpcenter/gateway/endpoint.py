"""This module serves the MCP endpoint over HTTP, in every protocol version. The SDK validates each message."""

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

from mcpcenter.calls.call import CallerRejected, Origin, get_connection_owner
from mcpcenter.calls.relay.host_capabilities import filter_capabilities
from mcpcenter.calls.service import CallService
from mcpcenter.gateway import handshake, listening
from mcpcenter.gateway.host_and_origin import check_host_and_origin
from mcpcenter.gateway.methods import HANDLERS
from mcpcenter.gateway.request import HttpError, Message, read_headers, read_message
from mcpcenter.gateway.request_context import RequestContext
from mcpcenter.gateway.response import Headers, HttpChannel
from mcpcenter.gateway.sessions import Session, SessionStore, extract_host_fields
from mcpcenter.policy.decision import UNAUTHENTICATED_CODES, ReasonCode
from mcpcenter.policy.listing.tool_lists import CONTINUE_TOOL
from mcpcenter.policy.types import Json
from mcpcenter.queries.auth.actor import Interface
from mcpcenter.queries.auth.oauth_tokens import get_public_origin
from mcpcenter.queries.messages.decisions import format_reason
from mcpcenter.upstream.connections.handshake import CENTER_INFO
from mcpcenter.upstream.transports.streamable_http import SESSION_HEADER

REQUEST_CANCELLED = -32800
REQUEST_REFUSED = -32001
Reply = tuple[int, Json | None]  # An HTTP status, and the `result` or `error` that goes with it.


class Gateway:
    """This is the ASGI application behind every MCP address."""

    def __init__(self, service: CallService) -> None:
        self._service = service
        self._sessions = SessionStore()

    async def __call__(self, scope: Scope, receive: Receive, send: Send, address: re.Match[str]) -> None:
        """Authenticate and answer one HTTP request. `address` is the match of its path."""
        is_local = bool(address["local"])
        headers = read_headers(scope)
        version = headers.get(MCP_PROTOCOL_VERSION_HEADER, LATEST_HANDSHAKE_VERSION)
        origin = Origin(Interface.GATEWAY, scope["client"][0] if scope.get("client") else None)
        channel = HttpChannel(
            receive, send, headers.get("accept", "*/*"), stateless=version not in HANDSHAKE_PROTOCOL_VERSIONS
        )
        try:
            check_host_and_origin(headers)
            if is_local and not channel.stateless:
                raise HttpError(400, "This address is for the center's client. Have the host start its `run`.")
            caller = await self._service.authenticator.authenticate(headers.get("authorization", ""), address, origin)
            message = await read_message(headers, receive, is_local) if scope["method"] == "POST" else None
            # Whoever has lost a role since a call started must still hear what became of that call.
            if not (message and _is_continue_call(message)):
                await self._service.authenticator.check_role(caller, origin)
            token = self._service.snapshot.tokens.get(caller.token_id or 0)
            channel.start(token.wait_seconds if token else None)
            context = RequestContext(self._service, caller, address["server"], headers, origin, channel)
            if message:
                status, body = await self._handle_post(context, message)
            else:
                status, body = await self._handle_get_or_delete(context, scope["method"])
        except (HttpError, CallerRejected, Error) as error:
            status, body, error_headers = _build_error_response(error, headers.get("host", ""), scope["path"])
            channel.headers += error_headers
        finally:
            channel.stop_watching_socket()
        await channel.finish(status, body)

    async def _handle_get_or_delete(self, context: RequestContext, http_method: str) -> Reply:
        """Open a session's notification stream for GET, or end the session for DELETE."""
        if context.channel.stateless or http_method not in ("GET", "DELETE"):
            raise HttpError(405, "Method Not Allowed")
        session = self._attach_session(context)
        if http_method == "GET":
            await listening.stream_notifications(context, session)
        else:
            session.ended = True
            for open_channel in filter(None, [session.stream, *session.requests.values()]):
                open_channel.disconnect(cancelled=True)
        return 200, None

    async def _handle_post(self, context: RequestContext, message: Message) -> Reply:
        """Handle one JSON-RPC message: a request, a notification, or the answer to a question."""
        channel = context.channel
        if message.method is None or message.id is UNSET:
            if not channel.stateless:
                _handle_notification_or_answer(context, self._attach_session(context), message)
            return 202, None
        channel.request_id = message.id
        if channel.stateless:
            return await _dispatch(context, message.method, message.params, _read_stateless_envelope(context, message))
        if message.method == "initialize":
            return await self._initialize(context, message.params)
        session = self._attach_session(context)
        session.requests[message.id] = channel
        try:
            return await _dispatch(context, message.method, message.params, session.version)
        finally:
            session.requests.pop(message.id, None)

    def _attach_session(self, context: RequestContext) -> Session:
        """Find the session that the request names, and give the request its origin and capabilities."""
        session = self._sessions.find(get_connection_owner(context.caller).id, context.headers.get(SESSION_HEADER))
        context.origin = replace(context.origin, **session.origin)
        context.channel.session = session
        context.channel.capabilities = session.capabilities
        return session

    async def _initialize(self, context: RequestContext, params: Json | None) -> Reply:
        """Answer `initialize`, and open a session if it succeeds."""
        status, body = await _dispatch(context, "initialize", params, LATEST_HANDSHAKE_VERSION)
        if params and body and "result" in body:
            session_id, session = self._sessions.open(
                get_connection_owner(context.caller).id, body["result"]["protocolVersion"], params
            )
            session.list_hashes = self._service.subscribers.hash_lists(context.caller, context.server)
            context.channel.headers.append((SESSION_HEADER.encode(), session_id.encode()))
        return status, body


def _is_continue_call(message: Message) -> bool:
    return message.method == "tools/call" and (message.params or {}).get("name") == CONTINUE_TOOL


def _read_stateless_envelope(context: RequestContext, message: Message) -> str:
    """Check a stateless request's headers and `_meta`, note what they say of the host, and return its version."""
    route = classify_inbound_request({"method": message.method, "params": message.params}, headers=context.headers)
    if isinstance(route, InboundLadderRejection):
        raise HttpError(ERROR_CODE_HTTP_STATUS[route.code], route.message, route.code, route.data)
    assert message.params
    context.origin = replace(context.origin, **extract_host_fields(route.client_info))
    context.channel.capabilities = filter_capabilities(route.client_capabilities) if route.client_capabilities else {}
    context.channel.requested_log_level = message.params["_meta"].get(LOG_LEVEL_META_KEY)
    return route.protocol_version


def _handle_notification_or_answer(context: RequestContext, session: Session, message: Message) -> None:
    """Act on a message that gets no reply: a cancellation, a change of roots, or the answer to a server's question."""
    match message:
        case Message(method="notifications/cancelled", params={"requestId": int() | str() as request_id}):
            # OpenCode cancels calls that have succeeded; those are no longer here.
            if open_channel := session.requests.get(request_id):
                open_channel.disconnect(cancelled=True)
        case Message(method="notifications/roots/list_changed" as method):
            context.service.notify_servers(get_connection_owner(context.caller), method)
        case Message(method=None, id=str() as question_id) if question_id in session.pending_questions:
            session.pending_questions.pop(question_id).set_result(
                {"result": message.result or {}, "error": message.error}
            )


async def _dispatch(context: RequestContext, method: str, params: Json | None, version: str) -> Reply:
    """Run a request's handler, and return its result or its protocol error."""
    channel = context.channel
    try:
        if handler := HANDLERS.get(method):
            _validate(method, version, params)
            result = await handler(context, params or {})
        else:
            await context.service.authenticator.revalidate(context.caller, context.origin)
            result = await handshake.handle_request(context, method, params, version)
            origin = context.origin
            if origin.host is None:  # Before there is a session, only `initialize` names the host.
                origin = replace(origin, **extract_host_fields((params or {}).get("clientInfo")))
            await context.service.authenticator.record_connection(context.caller, origin)
    except (MCPError, ValidationError) as exception:
        error = modern_error_data(exception)
        # With this code a status of 400 means a malformed request, which a server's own error is not.
        is_from_server = isinstance(exception, MCPError) and error.code == INVALID_PARAMS
        status = ERROR_CODE_HTTP_STATUS.get(error.code, 200) if channel.stateless and not is_from_server else 200
        return status, {"error": error.model_dump(exclude_none=True)}
    if channel.is_cancelled:
        return 200, {"error": {"code": REQUEST_CANCELLED, "message": "Request cancelled"}}
    return 200, {"result": _adapt_to_protocol_version(result, channel.stateless)}


def _validate(method: str, version: str, params: Json | None) -> None:
    try:
        validate_client_request(method, version, params)
    except KeyError:
        raise MCPError(METHOD_NOT_FOUND, "Method not found", method) from None


def _adapt_to_protocol_version(result: Json, stateless: bool) -> Json:
    """Add to a result the fields that the stateless protocol requires, or remove the one that only it knows."""
    if not stateless:
        result.pop("resultType", None)
        return result
    result.setdefault("resultType", "complete")
    if isinstance(meta := result.setdefault("_meta", {}), dict):
        meta.setdefault(SERVER_INFO_META_KEY, CENTER_INFO)
    return result


def _build_error_response(error: HttpError | CallerRejected | Error, host: str, path: str) -> tuple[int, Json, Headers]:
    """Return the status, body and headers for a request that was turned down before it had a result."""
    if isinstance(error, HttpError):
        headers = [(b"allow", b"POST")] if error.status == 405 else []
        return error.status, {"error": error.body}, headers
    if isinstance(error, Error):
        return 503, {"error": {"code": INTERNAL_ERROR, "message": format_reason(ReasonCode.LOG_UNAVAILABLE)}}, []
    code = error.reason.code
    text = format_reason(code, error.reason.details)
    body = {"error": {"code": REQUEST_REFUSED, "message": text, "data": {"reason": code}}}
    if code not in UNAUTHENTICATED_CODES:
        return 403, body, []
    challenge = "" if code is ReasonCode.TOKEN_MISSING else f', error="invalid_token", error_description="{code}"'
    challenge += f', resource_metadata="{get_public_origin(host)}/.well-known/oauth-protected-resource{quote(path)}"'
    return 401, body, [(b"www-authenticate", f'Bearer realm="MCP Center"{challenge}'.encode())]
