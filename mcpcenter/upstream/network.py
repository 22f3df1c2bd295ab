"""Outbound HTTP."""

import socket
from collections.abc import AsyncGenerator, AsyncIterator, Mapping

import aiohttp
import httpx2
from yarl import URL

from mcpcenter.upstream.endpoint import LARGEST_MESSAGE, Endpoint
from mcpcenter.upstream.failure import Cause, Failure

MOST_REDIRECTS = 3
_ANY_REQUEST = httpx2.Request("GET", "http://server")


def origin(url: URL) -> tuple[str, str | None, int | None]:
    return url.scheme, url.host, url.port


class Network:
    """One server's pool of sockets."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.url = URL(endpoint.url)
        self._http = aiohttp.ClientSession(
            # Node and uvicorn drop an idle socket after 5 s; ours must go first, or a call is lost on it.
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=5),
            cookie_jar=aiohttp.DummyCookieJar(),  # Members share this pool, and must not share cookies.
            headers=endpoint.headers,
        )

    async def close(self) -> None:
        await self._http.close()

    async def send(
        self, method: str, headers: Mapping[str, str], body: bytes | None = None, url: URL | None = None
    ) -> aiohttp.ClientResponse:
        target = url or self.url
        for _ in range(MOST_REDIRECTS):
            if target is not self.url and origin(target) != origin(self.url):
                break
            try:
                response = await self._http.request(method, target, headers=headers, data=body, allow_redirects=False)
            except (aiohttp.ClientError, OSError, ValueError) as error:
                raise _failure(error) from None
            if response.status in (401, 403):
                response.release()
                raise Failure(Cause.UNAUTHORIZED, response.status)
            if response.status not in (307, 308):
                return response
            response.release()
            target = target.join(URL(response.headers.get("Location", "")))
        raise Failure(Cause.REDIRECTED, target.with_query(None).with_user(None))


def _failure(error: Exception) -> Failure:
    match error:
        case aiohttp.ClientSSLError():
            return Failure(Cause.TLS, error)
        case aiohttp.ClientConnectorError(os_error=socket.gaierror()):
            return Failure(Cause.NO_SUCH_NAME, error.host)
        case aiohttp.ClientConnectorError() | aiohttp.ConnectionTimeoutError():
            return Failure(Cause.UNREACHABLE, error.os_error if hasattr(error, "os_error") else "timed out")
        case ValueError():
            return Failure(Cause.UNREACHABLE, "a header or the address holds a forbidden character")
    return Failure(Cause.DISCONNECTED, type(error).__name__, reached=True)


async def _chunks(response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    try:
        async for chunk in response.content.iter_any():
            yield chunk
    except (aiohttp.ClientError, OSError) as error:
        raise _failure(error) from None


async def read_body(response: aiohttp.ClientResponse) -> bytes | bytearray:
    if response.content.is_eof() and not response.content.exception():
        return response.content.read_nowait()
    body = bytearray()
    async for chunk in _chunks(response):
        body += chunk
        if len(body) > LARGEST_MESSAGE:
            raise Failure(Cause.TOO_LARGE, LARGEST_MESSAGE >> 20, reached=True)
    return body


async def read_events(response: aiohttp.ClientResponse) -> AsyncGenerator[httpx2.ServerSentEvent, None]:
    headers = {"content-type": "text/event-stream"}
    stream = httpx2.Response(200, headers=headers, content=_chunks(response), request=_ANY_REQUEST)
    try:
        async for event in httpx2.EventSource(stream, max_event_size=LARGEST_MESSAGE):
            yield event
    except httpx2.SSEError:
        raise Failure(Cause.TOO_LARGE, LARGEST_MESSAGE >> 20, reached=True) from None


def is_event_stream(response: aiohttp.ClientResponse) -> bool:
    return response.status == 200 and response.headers.get("Content-Type", "").startswith("text/event-stream")
