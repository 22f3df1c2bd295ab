"""Sends HTTP requests to a server, with its proxy, CA and access token, and reads the responses."""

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
_PLACEHOLDER_REQUEST = httpx2.Request("GET", "http://server")  # httpx2's parser of events needs a request.


class _CheckingResolver(aiohttp.ThreadedResolver):
    """Checks the very addresses that are then connected to, so DNS rebinding cannot evade it."""

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        results = await super().resolve(host, port, family)
        if any(is_forbidden_address(result["host"]) for result in results):
            raise UpstreamError(ErrorCause.FORBIDDEN_ADDRESS, host)
        return results


class HttpClient:
    """Holds one server's pool of sockets. The first request opens it."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._session: aiohttp.ClientSession | None = None
        self._url: URL

    async def send(
        self, method: str, headers: Mapping[str, str], body: bytes | None = None, location: str = ""
    ) -> aiohttp.ClientResponse:
        """Send a request to the server's URL, or to a `location` of the same origin.

        If the server refuses the access token, send it once more with a new one.
        """
        get_access_token = self._endpoint.get_access_token
        if get_access_token is None:
            return await self._send(method, headers, body, location)
        token = await get_access_token("")
        try:
            return await self._send(method, {**headers, "Authorization": f"Bearer {token}"}, body, location)
        except UpstreamError as error:
            if not error.is_expired_credential:
                raise
        # The server rejected it unread, so sending it again repeats nothing.
        token = await get_access_token(token)
        return await self._send(method, {**headers, "Authorization": f"Bearer {token}"}, body, location)

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    def _open_session(self) -> aiohttp.ClientSession:
        endpoint = self._endpoint
        self._url = URL(endpoint.url)
        for host in (self._url.host, URL(endpoint.proxy).host):
            if is_forbidden_address(host or ""):
                raise UpstreamError(ErrorCause.FORBIDDEN_ADDRESS, host)
        try:
            tls = ssl.create_default_context(cafile=endpoint.ca_file) if endpoint.ca_file else True
        except OSError as error:
            raise UpstreamError(ErrorCause.TLS, f"{endpoint.ca_file}: {error}") from None
        return aiohttp.ClientSession(
            # Node and uvicorn drop an idle socket after 5 s; ours must go first, or a call is lost on it.
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4, resolver=_CheckingResolver(), ssl=tls),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=5),
            cookie_jar=aiohttp.DummyCookieJar(),  # Members share this pool, and must not share cookies.
            headers=endpoint.headers,
            proxy=endpoint.proxy or None,
        )

    async def _send(
        self, method: str, headers: Mapping[str, str], body: bytes | None, location: str
    ) -> aiohttp.ClientResponse:
        """Send a request, and follow the redirects that keep its method and stay within the server's origin."""
        try:
            self._session = self._session or self._open_session()
            url = self._url
            for _ in range(MAX_REDIRECTS):
                if location:
                    url = url.join(URL(location))
                    if _get_origin(url) != _get_origin(self._url):
                        break
                response = await self._session.request(method, url, headers=headers, data=body, allow_redirects=False)
                if response.status not in (301, 302, 303, 307, 308, 401, 403):
                    return response
                response.release()
                if response.status in (401, 403):
                    raise UpstreamError(ErrorCause.UNAUTHORIZED, response.status)
                location = response.headers.get("Location", "")
                if response.status < 307:  # These turn a POST into a GET, and may follow work that was done.
                    raise UpstreamError(ErrorCause.REDIRECTED, location.partition("?")[0], may_have_run=True)
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise _convert_error(error) from None
        raise UpstreamError(ErrorCause.REDIRECTED, location.partition("?")[0])


async def read_body(response: aiohttp.ClientResponse) -> bytes | bytearray:
    """Return a response's whole body, or raise `UpstreamError` once it exceeds the limit for a message."""
    if response.content.is_eof() and not response.content.exception():
        return response.content.read_nowait()
    body = bytearray()
    async for chunk in _read_chunks(response):
        body += chunk
        if len(body) > MAX_MESSAGE_BYTES:
            raise UpstreamError(ErrorCause.TOO_LARGE, MAX_MESSAGE_BYTES >> 20, may_have_run=True)
    return body


async def read_events(response: aiohttp.ClientResponse) -> AsyncGenerator[httpx2.ServerSentEvent, None]:
    """Yield a response's server-sent events, or raise `UpstreamError` at one that exceeds the limit for a message."""
    headers = {"content-type": "text/event-stream"}
    stream = httpx2.Response(200, headers=headers, content=_read_chunks(response), request=_PLACEHOLDER_REQUEST)
    try:
        async for event in httpx2.EventSource(stream, max_event_size=MAX_MESSAGE_BYTES):
            yield event
    except httpx2.SSEError:
        raise UpstreamError(ErrorCause.TOO_LARGE, MAX_MESSAGE_BYTES >> 20, may_have_run=True) from None


def is_event_stream(response: aiohttp.ClientResponse) -> bool:
    return response.status == 200 and response.headers.get("Content-Type", "").startswith("text/event-stream")


async def _read_chunks(response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    try:
        async for chunk in response.content.iter_any():
            yield chunk
    except (aiohttp.ClientError, OSError) as error:
        raise _convert_error(error) from None


def _get_origin(url: URL) -> tuple[str, str | None, int | None]:
    return url.scheme, url.host, url.port


def _convert_error(error: Exception) -> UpstreamError:
    match error:
        case aiohttp.ClientSSLError():
            return UpstreamError(ErrorCause.TLS, error)
        case aiohttp.ClientConnectorError(os_error=socket.gaierror()):
            return UpstreamError(ErrorCause.NO_SUCH_NAME, error.host)
        case aiohttp.ClientConnectorError():
            return UpstreamError(ErrorCause.UNREACHABLE, error.os_error)
        case aiohttp.ConnectionTimeoutError():
            return UpstreamError(ErrorCause.UNREACHABLE, "timed out")
        case aiohttp.ClientHttpProxyError():
            return UpstreamError(ErrorCause.UNREACHABLE, f"the proxy answered {error.status}")
        case ValueError():
            return UpstreamError(ErrorCause.UNREACHABLE, "a header or the address holds a forbidden character")
    return UpstreamError(ErrorCause.DISCONNECTED, type(error).__name__, may_have_run=True)
