"""Outbound HTTP."""

import socket
import ssl
from collections.abc import AsyncGenerator, AsyncIterator, Mapping

import aiohttp
import httpx2
from aiohttp.abc import ResolveResult
from yarl import URL

from mcpcenter.upstream.endpoint import MAX_MESSAGE_BYTES, Endpoint
from mcpcenter.upstream.errors import ErrorCause, UpstreamError
from mcpcenter.upstream.networking.forbidden_addresses import is_forbidden_address

MAX_REDIRECTS = 3
_ANY_REQUEST = httpx2.Request("GET", "http://server")


def origin(url: URL) -> tuple[str, str | None, int | None]:
    return url.scheme, url.host, url.port


class _Resolver(aiohttp.ThreadedResolver):
    """Checks the very addresses that are then connected to, so a name cannot change its mind in between."""

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        found = await super().resolve(host, port, family)
        if any(is_forbidden_address(result["host"]) for result in found):
            raise UpstreamError(ErrorCause.FORBIDDEN_ADDRESS, host)
        return found


class HttpClient:
    """One server's pool of sockets, which is opened by the first request."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._http: aiohttp.ClientSession | None = None
        self._url: URL

    def _open(self) -> aiohttp.ClientSession:
        endpoint = self._endpoint
        self._url = URL(endpoint.url)
        for host in (self._url.host, URL(endpoint.proxy).host):
            if is_forbidden_address(host or ""):
                raise UpstreamError(ErrorCause.FORBIDDEN_ADDRESS, host)
        try:
            trust = ssl.create_default_context(cafile=endpoint.ca_file) if endpoint.ca_file else True
        except OSError as error:
            raise UpstreamError(ErrorCause.TLS, f"{endpoint.ca_file}: {error}") from None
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
        if (bearer := self._endpoint.get_access_token) is None:
            return await self._send(method, headers, body, at)
        token = await bearer("")
        try:
            return await self._send(method, {**headers, "Authorization": f"Bearer {token}"}, body, at)
        except UpstreamError as failure:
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
            for _ in range(MAX_REDIRECTS):
                if at:
                    target = target.join(URL(at))
                    if origin(target) != origin(self._url):
                        break
                response = await self._http.request(method, target, headers=headers, data=body, allow_redirects=False)
                if response.status not in (301, 302, 303, 307, 308, 401, 403):
                    return response
                response.release()
                if response.status in (401, 403):
                    raise UpstreamError(ErrorCause.UNAUTHORIZED, response.status)
                at = response.headers.get("Location", "")
                if response.status < 307:  # These turn a POST into a GET, and may follow work that was done.
                    raise UpstreamError(ErrorCause.REDIRECTED, at.partition("?")[0], may_have_run=True)
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise _failure(error) from None
        raise UpstreamError(ErrorCause.REDIRECTED, at.partition("?")[0])


def _failure(error: Exception) -> UpstreamError:
    match error:
        case aiohttp.ClientSSLError():
            return UpstreamError(ErrorCause.TLS, error)
        case aiohttp.ClientConnectorError(os_error=socket.gaierror()):
            return UpstreamError(ErrorCause.NO_SUCH_NAME, error.host)
        case aiohttp.ClientConnectorError() | aiohttp.ConnectionTimeoutError():
            return UpstreamError(ErrorCause.UNREACHABLE, error.os_error if hasattr(error, "os_error") else "timed out")
        case aiohttp.ClientHttpProxyError():
            return UpstreamError(ErrorCause.UNREACHABLE, f"the proxy answered {error.status}")
        case ValueError():
            return UpstreamError(ErrorCause.UNREACHABLE, "a header or the address holds a forbidden character")
    return UpstreamError(ErrorCause.DISCONNECTED, type(error).__name__, may_have_run=True)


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
        if len(body) > MAX_MESSAGE_BYTES:
            raise UpstreamError(ErrorCause.TOO_LARGE, MAX_MESSAGE_BYTES >> 20, may_have_run=True)
    return body


async def read_events(response: aiohttp.ClientResponse) -> AsyncGenerator[httpx2.ServerSentEvent, None]:
    headers = {"content-type": "text/event-stream"}
    stream = httpx2.Response(200, headers=headers, content=_chunks(response), request=_ANY_REQUEST)
    try:
        async for event in httpx2.EventSource(stream, max_event_size=MAX_MESSAGE_BYTES):
            yield event
    except httpx2.SSEError:
        raise UpstreamError(ErrorCause.TOO_LARGE, MAX_MESSAGE_BYTES >> 20, may_have_run=True) from None


def is_event_stream(response: aiohttp.ClientResponse) -> bool:
    return response.status == 200 and response.headers.get("Content-Type", "").startswith("text/event-stream")
