"""Outbound HTTP."""

import socket
import ssl
from collections.abc import AsyncGenerator, AsyncIterator, Mapping

import aiohttp
import httpx2
from aiohttp.abc import ResolveResult
from yarl import URL

from mcpcenter.upstream.addresses import is_forbidden
from mcpcenter.upstream.endpoint import LARGEST_MESSAGE, Endpoint
from mcpcenter.upstream.failure import Cause, Failure

MOST_REDIRECTS = 3
_ANY_REQUEST = httpx2.Request("GET", "http://server")


def origin(url: URL) -> tuple[str, str | None, int | None]:
    return url.scheme, url.host, url.port


class _Resolver(aiohttp.ThreadedResolver):
    """Checks the very addresses that are then connected to, so a name cannot change its mind in between."""

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        found = await super().resolve(host, port, family)
        if any(is_forbidden(result["host"]) for result in found):
            raise Failure(Cause.FORBIDDEN_ADDRESS, host)
        return found


class Network:
    """One server's pool of sockets, which is opened by the first request."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._http: aiohttp.ClientSession | None = None
        self._url: URL

    def _open(self) -> aiohttp.ClientSession:
        endpoint = self._endpoint
        self._url = URL(endpoint.url)
        for host in (self._url.host, URL(endpoint.proxy).host):
            if is_forbidden(host or ""):
                raise Failure(Cause.FORBIDDEN_ADDRESS, host)
        try:
            trust = ssl.create_default_context(cafile=endpoint.ca_file) if endpoint.ca_file else True
        except OSError as error:
            raise Failure(Cause.TLS, f"{endpoint.ca_file}: {error}") from None
        return aiohttp.ClientSession(
            # Node and uvicorn drop an idle socket after 5 s; ours must go first, or a call is lost on it.
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4, resolver=_Resolver(), ssl=trust),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=5),
            cookie_jar=aiohttp.DummyCookieJar(),  # Members share this pool, and must not share cookies.
            headers=endpoint.headers,
            proxy=endpoint.proxy or None,
        )

    async def close(self) -> None:
        if self._http:
            await self._http.close()

    async def send(
        self, method: str, headers: Mapping[str, str], body: bytes | None = None, at: str = ""
    ) -> aiohttp.ClientResponse:
        """To the server's URL, or to another of the same origin."""
        if (bearer := self._endpoint.bearer) is None:
            return await self._send(method, headers, body, at)
        token = await bearer("")
        try:
            return await self._send(method, {**headers, "Authorization": f"Bearer {token}"}, body, at)
        except Failure as failure:
            if not failure.is_expired_credential:
                raise
        # The server turned it away unread, so sending it again repeats nothing.
        return await self._send(method, {**headers, "Authorization": f"Bearer {await bearer(token)}"}, body, at)

    async def _send(
        self, method: str, headers: Mapping[str, str], body: bytes | None, at: str
    ) -> aiohttp.ClientResponse:
        try:
            self._http = self._http or self._open()
            target = self._url
            for _ in range(MOST_REDIRECTS):
                if at:
                    target = target.join(URL(at))
                    if origin(target) != origin(self._url):
                        break
                response = await self._http.request(method, target, headers=headers, data=body, allow_redirects=False)
                if response.status not in (301, 302, 303, 307, 308, 401, 403):
                    return response
                response.release()
                if response.status in (401, 403):
                    raise Failure(Cause.UNAUTHORIZED, response.status)
                at = response.headers.get("Location", "")
                if response.status < 307:  # These turn a POST into a GET, and may follow work that was done.
                    raise Failure(Cause.REDIRECTED, at.partition("?")[0], reached=True)
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise _failure(error) from None
        raise Failure(Cause.REDIRECTED, at.partition("?")[0])


def _failure(error: Exception) -> Failure:
    match error:
        case aiohttp.ClientSSLError():
            return Failure(Cause.TLS, error)
        case aiohttp.ClientConnectorError(os_error=socket.gaierror()):
            return Failure(Cause.NO_SUCH_NAME, error.host)
        case aiohttp.ClientConnectorError() | aiohttp.ConnectionTimeoutError():
            return Failure(Cause.UNREACHABLE, error.os_error if hasattr(error, "os_error") else "timed out")
        case aiohttp.ClientHttpProxyError():
            return Failure(Cause.UNREACHABLE, f"the proxy answered {error.status}")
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
