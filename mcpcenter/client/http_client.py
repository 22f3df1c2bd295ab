"""HTTP to the center, and to a server on loopback."""

import json
import ssl
import urllib.request
from collections.abc import Iterator
from http.client import HTTPException, HTTPResponse
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlsplit

from mcpcenter.client.account import ClientError
from mcpcenter.hosts.config_format import Json

PATIENCE = 120  # Between bytes. The center pings more often than this.


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *arguments: Any) -> None:
        """It would take the token along."""


class HttpClient:
    def __init__(self, url: str, headers: dict[str, str], ca_file: str = "", patience: float = PATIENCE) -> None:
        self.url, self.headers, self._patience = url, headers, patience
        proxies: dict[str, str] | None = {} if urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1") else None
        tls = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=ca_file or None))
        self._open = urllib.request.build_opener(_NoRedirects, tls, urllib.request.ProxyHandler(proxies)).open

    def messages(self, body: Json | None, path: str = "", headers: dict[str, str] | None = None) -> Iterator[Json]:
        """The reply's JSON, or each of its events. Without a body, it is a GET."""
        sent = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, sent | self.headers | (headers or {}))
        try:
            with self._open(request, timeout=self._patience) as reply:
                if session := reply.headers["Mcp-Session-Id"]:
                    self.headers = self.headers | {"Mcp-Session-Id": session}
                yield from _read(reply)
        except HTTPError as error:
            raise ClientError(_complaint(error), error.code) from None
        except (OSError, HTTPException, ValueError) as error:
            cause = getattr(error, "reason", error)
            hint = " If a private CA signed it, run `login --ca FILE`." if isinstance(cause, ssl.SSLError) else ""
            raise ClientError(f"{urlsplit(self.url).hostname} cannot be reached: {cause}.{hint}") from None

    def json(self, path: str, body: Json | None = None) -> Json:
        [reply] = self.messages(body, path)
        return reply


def _read(reply: HTTPResponse) -> Iterator[Json]:
    if reply.headers.get_content_type() != "text/event-stream":
        yield from [json.loads(content)] if reply.status != 202 and (content := reply.read()) else ()
        return
    data = b""
    for line in reply:
        if line.startswith(b"data:"):
            data += line[5:].strip()
        elif data and not line.strip():
            yield json.loads(data)
            data = b""


def _complaint(error: HTTPError) -> str:
    match json.loads(error.read() or "0") if error.headers.get_content_type() == "application/json" else None:
        case {"error": {"message": str(text)}} | {"detail": str(text)} | {"non_field_errors": [str(text)]}:
            return text
    return f"HTTP {error.code} {error.reason}"


def build_bearer_header(token: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}"}
