"""Reading and checking what a host sends."""

from functools import lru_cache
from typing import Any, Literal

import msgspec
from django.conf import settings
from django.http.request import split_domain_port, validate_host
from mcp_types import INVALID_REQUEST, PARSE_ERROR
from starlette.types import Receive, Scope

from mcpcenter.policy.tools.definition_limits import is_deeper_than
from mcpcenter.policy.types import Json

MAX_REQUEST_BYTES = 4 << 20
MAX_CLIENT_REQUEST_BYTES = 32 << 20  # Its requests carry local servers' results.
MAX_REQUEST_DEPTH = 64


class HttpError(Exception):
    """A request that is answered before any handler sees it."""

    def __init__(self, status: int, message: str, code: int = INVALID_REQUEST, data: Any = None) -> None:
        self.status = status
        self.error = {"code": code, "message": message} | ({} if data is None else {"data": data})


class Message(msgspec.Struct):
    jsonrpc: Literal["2.0"]
    id: int | str | msgspec.UnsetType = msgspec.UNSET
    method: str | None = None
    params: Json | None = None
    result: Json | None = None
    error: Json | None = None


_decoder = msgspec.json.Decoder(Message)


@lru_cache(maxsize=64)
def _is_ours(host: str) -> bool:
    return validate_host(split_domain_port(host)[0], settings.ALLOWED_HOSTS)


def read_headers(scope: Scope) -> dict[str, str]:
    """A repeated header is joined, as HTTP says, so that it matches nothing that is compared with it."""
    headers: dict[str, str] = {}
    for raw_name, raw_value in scope["headers"]:
        name, value = raw_name.decode("latin-1"), raw_value.decode("latin-1").strip(" \t")
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    return headers


def check_site(headers: dict[str, str]) -> None:
    """Keeps a web page from reaching the center through its visitor's browser."""
    host = headers.get("host", "")
    if not _is_ours(host):
        raise HttpError(421, "This is not one of the center's host names. Set MCPCENTER_PUBLIC_URL to its address.")
    if (origin := headers.get("origin")) and origin not in (settings.PUBLIC_URL, f"http://{host}", f"https://{host}"):
        raise HttpError(403, "Requests from other web sites are refused.")


async def read_message(headers: dict[str, str], receive: Receive, is_local: bool) -> Message:
    if headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise HttpError(415, "The Content-Type must be application/json.")
    largest = MAX_CLIENT_REQUEST_BYTES if is_local else MAX_REQUEST_BYTES
    body = await _read_body(int(headers.get("content-length", 0)), largest, receive)
    try:
        message = _decoder.decode(body)
    except msgspec.ValidationError as error:
        raise HttpError(400, f"The body must be one JSON-RPC message, not a batch: {error}") from None
    except ValueError as error:
        raise HttpError(400, f"Parse error: {error}", PARSE_ERROR) from None
    except RecursionError:
        raise _too_deep() from None
    if body.count(b"{") + body.count(b"[") > MAX_REQUEST_DEPTH and any(
        is_deeper_than(part, MAX_REQUEST_DEPTH) for part in (message.params, message.result)
    ):
        raise _too_deep()
    return message


async def _read_body(declared: int, largest: int, receive: Receive) -> bytearray:
    body, more = bytearray(), True
    while more and max(declared, len(body)) <= largest:
        event = await receive()
        body += event.get("body", b"")
        more = event.get("more_body", False)
    if max(declared, len(body)) > largest:
        raise HttpError(413, f"The request is over the limit of {largest >> 20} MiB.")
    return body


def _too_deep() -> HttpError:
    return HttpError(400, f"The request is nested deeper than the limit of {MAX_REQUEST_DEPTH}.")
