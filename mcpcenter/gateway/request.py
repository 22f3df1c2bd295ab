"""This module reads an HTTP request from a host, and checks its content type, size and nesting."""

from typing import Any, Literal

import msgspec
from mcp_types import INVALID_REQUEST, PARSE_ERROR
from starlette.types import Receive, Scope

from mcpcenter.policy.tools.definition_limits import is_deeper_than
from mcpcenter.policy.types import Json

MAX_REQUEST_BYTES = 4 << 20
MAX_CLIENT_REQUEST_BYTES = 32 << 20  # The client's requests carry local servers' results.
MAX_REQUEST_DEPTH = 64


class HttpError(Exception):
    """This ends a request with an HTTP status and a JSON-RPC error, which is `body`."""

    def __init__(self, status: int, message: str, code: int = INVALID_REQUEST, data: Any = None) -> None:
        self.status = status
        self.body: Json = {"code": code, "message": message}
        if data is not None:
            self.body["data"] = data


class Message(msgspec.Struct):
    """A message is a JSON-RPC request, notification or response, as a host sent it."""

    jsonrpc: Literal["2.0"]
    id: int | str | msgspec.UnsetType = msgspec.UNSET
    method: str | None = None
    params: Json | None = None
    result: Json | None = None
    error: Json | None = None


_decoder = msgspec.json.Decoder(Message)


def read_headers(scope: Scope) -> dict[str, str]:
    """Return the headers. A repeated one is joined, as HTTP says, so it matches nothing that it is compared with."""
    headers: dict[str, str] = {}
    for raw_name, raw_value in scope["headers"]:
        name = raw_name.decode("latin-1")
        value = raw_value.decode("latin-1").strip(" \t")
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    return headers


async def read_message(headers: dict[str, str], receive: Receive, is_local: bool) -> Message:
    """Read and parse the body. `is_local` means that it comes from a member's client, which may send more."""
    if headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise HttpError(415, "The Content-Type must be application/json.")
    max_bytes = MAX_CLIENT_REQUEST_BYTES if is_local else MAX_REQUEST_BYTES
    body = await _read_body(int(headers.get("content-length", 0)), max_bytes, receive)
    try:
        message = _decoder.decode(body)
    except msgspec.ValidationError as error:
        raise HttpError(400, f"The body must be one JSON-RPC message, not a batch: {error}") from None
    except ValueError as error:
        raise HttpError(400, f"Parse error: {error}", PARSE_ERROR) from None
    except RecursionError:
        raise _make_depth_error() from None
    # Counting brackets is much cheaper than walking the message, and rules out nearly all requests.
    may_be_too_deep = body.count(b"{") + body.count(b"[") > MAX_REQUEST_DEPTH
    if may_be_too_deep and any(is_deeper_than(part, MAX_REQUEST_DEPTH) for part in (message.params, message.result)):
        raise _make_depth_error()
    return message


async def _read_body(declared_bytes: int, max_bytes: int, receive: Receive) -> bytearray:
    body = bytearray()
    has_more = True
    while has_more and max(declared_bytes, len(body)) <= max_bytes:
        event = await receive()
        body += event.get("body", b"")
        has_more = event.get("more_body", False)
    if max(declared_bytes, len(body)) > max_bytes:
        raise HttpError(413, f"The request is over the limit of {max_bytes >> 20} MiB.")
    return body


def _make_depth_error() -> HttpError:
    return HttpError(400, f"The request is nested deeper than the limit of {MAX_REQUEST_DEPTH}.")
