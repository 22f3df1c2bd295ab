"""Sends HTTP requests to the center, and to a server on this machine."""

import json
import ssl
import urllib.request
from collections.abc import Iterator
from http.client import HTTPException, HTTPResponse
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlsplit

from mcpcenter.client.errors import ClientError
from mcpcenter.hosts.config_format import Json

READ_TIMEOUT_SECONDS = 120  # It applies between bytes. The center pings more often than this.
DEFAULT_HEADERS = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """Follows no redirect, since that would take the token along."""

    def redirect_request(self, *arguments: Any) -> None:
        pass


class HttpClient:
    """Exchanges JSON with one base URL, and keeps the MCP session id that it is given."""

    def __init__(
        self, url: str, headers: dict[str, str], ca_file: str = "", timeout: float = READ_TIMEOUT_SECONDS
    ) -> None:
        self._url = url
        self._headers = headers
        self._timeout = timeout
        is_loopback = urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1")
        proxy_handler = urllib.request.ProxyHandler({} if is_loopback else None)  # None means the system's proxies.
        tls_handler = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=ca_file or None))
        self._opener = urllib.request.build_opener(_NoRedirects, tls_handler, proxy_handler)

    def stream(self, body: Json | None, path: str = "", headers: dict[str, str] | None = None) -> Iterator[Json]:
        """Post `body`, or send a GET if it is None. Yield the response's JSON, or each of its events."""
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self._url + path, data, DEFAULT_HEADERS | self._headers | (headers or {}))
        try:
            with self._opener.open(request, timeout=self._timeout) as response:
                if session_id := response.headers["Mcp-Session-Id"]:
                    self._headers = self._headers | {"Mcp-Session-Id": session_id}
                yield from _read_messages(response)
        except HTTPError as error:
            raise ClientError(_read_error_text(error), error.code) from None
        except (OSError, HTTPException, ValueError) as error:
            cause = getattr(error, "reason", error)
            hint = " If a private CA signed it, run `login --ca FILE`." if isinstance(cause, ssl.SSLError) else ""
            raise ClientError(f"{urlsplit(self._url).hostname} cannot be reached: {cause}.{hint}") from None

    def request(self, path: str, body: Json | None = None) -> Json:
        """Post `body`, or send a GET if it is None, and return the response's JSON."""
        [reply] = self.stream(body, path)
        return reply


def build_bearer_header(token: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}"}


def _read_messages(response: HTTPResponse) -> Iterator[Json]:
    if response.headers.get_content_type() == "text/event-stream":
        yield from _read_events(response)
    elif response.status != 202:
        content = response.read()
        if content:
            yield json.loads(content)


def _read_events(response: HTTPResponse) -> Iterator[Json]:
    data = b""
    for line in response:
        if line.startswith(b"data:"):
            data += line.removeprefix(b"data:").strip()
        elif data and not line.strip():
            yield json.loads(data)
            data = b""


def _read_error_text(error: HTTPError) -> str:
    """Return the message in an error response from the gateway or the API, or else its HTTP status."""
    if error.headers.get_content_type() == "application/json":
        match json.loads(error.read() or "null"):
            case {"error": {"message": str(text)}} | {"detail": str(text)} | {"non_field_errors": [str(text)]}:
                return text
    return f"HTTP {error.code} {error.reason}"
