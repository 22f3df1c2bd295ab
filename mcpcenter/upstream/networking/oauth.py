"""Acts as an OAuth client of a server: it finds the authorization server, registers, and gets tokens."""

import asyncio
import time
from base64 import b64encode
from collections.abc import Mapping
from urllib.parse import quote, urlencode, urlsplit

import msgspec
from mcp.client.auth import utils
from mcp.shared.auth import OAuthMetadata, OAuthToken, ProtectedResourceMetadata
from mcp.shared.auth_utils import check_resource_allowed

from mcpcenter.policy.types import Json
from mcpcenter.upstream.endpoint import Endpoint, Transport
from mcpcenter.upstream.errors import ErrorCause, UpstreamError
from mcpcenter.upstream.networking.http_client import HttpClient, read_body
from mcpcenter.upstream.networking.oauth_types import OAUTH_TIMEOUT_SECONDS, OAuthClient, OAuthTokens

DEFAULT_LIFETIME_SECONDS = 3600
RENEW_EARLY_SECONDS = 60


async def register_client(endpoint: Endpoint, redirect_uri: str, scope: str) -> OAuthClient:
    """Find a server's authorization server from its metadata, and register the center there as a public client."""
    try:
        resource = await _fetch_resource_metadata(endpoint)
        issuer = str(resource.authorization_servers[0])
        metadata = await _fetch_issuer_metadata(endpoint, issuer)
        request = {
            "client_name": "MCP Center",
            "redirect_uris": [redirect_uri],
            "grant_types": ["authorization_code", "refresh_token"],
            "token_endpoint_auth_method": "none",
        }
        headers = {"Content-Type": "application/json"}
        _status, body = await _send(
            endpoint, str(metadata.registration_endpoint), msgspec.json.encode(request), headers
        )
        registration = msgspec.json.decode(body, type=Json)
        return OAuthClient(
            resource=str(resource.resource),
            token_url=str(metadata.token_endpoint),
            id=str(registration["client_id"]),
            secret=str(registration.get("client_secret") or ""),
            authorize_url=str(metadata.authorization_endpoint),
            scope=scope or " ".join(resource.scopes_supported or ()),
            issuer=issuer,
        )
    except (ValueError, KeyError):
        raise UpstreamError(ErrorCause.NO_REGISTRATION, "its answer is not valid OAuth") from None


async def fetch_tokens(endpoint: Endpoint, client: OAuthClient, grant: Mapping[str, str]) -> OAuthTokens:
    """Exchange a grant for tokens.

    Raise `UpstreamError`, with UNAUTHORIZED if the grant or the client is refused, and NO_TOKEN if it may work later.
    """
    status, body = await _send_token_request(endpoint, client, grant)
    if status in (400, 401):
        raise UpstreamError(ErrorCause.UNAUTHORIZED, 401)
    try:
        reply = OAuthToken.model_validate_json(body)
    except ValueError:
        raise UpstreamError(ErrorCause.NO_TOKEN, f"HTTP {status}") from None
    lifetime = reply.expires_in or DEFAULT_LIFETIME_SECONDS
    expires_at = time.time() + lifetime
    return OAuthTokens(
        access=reply.access_token,
        refresh=reply.refresh_token or grant.get("refresh_token", ""),
        renew_at=expires_at - min(RENEW_EARLY_SECONDS, lifetime / 2),
        expires_at=expires_at,
    )


async def _send_token_request(endpoint: Endpoint, client: OAuthClient, grant: Mapping[str, str]) -> tuple[int, bytes]:
    """Post a grant, with the client's secret in a Basic header and, if that is refused, in the form."""
    form = {**grant, "resource": client.resource}
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    if client.secret:
        credentials = f"{quote(client.id, safe='')}:{quote(client.secret, safe='')}"
        authorization = {"Authorization": f"Basic {b64encode(credentials.encode()).decode()}"}
        status, body = await _send(endpoint, client.token_url, urlencode(form).encode(), headers | authorization)
        if status != 401 and b"invalid_client" not in body:
            return status, body
        form["client_secret"] = client.secret
    form["client_id"] = client.id
    return await _send(endpoint, client.token_url, urlencode(form).encode(), headers)


async def _fetch_resource_metadata(endpoint: Endpoint) -> ProtectedResourceMetadata:
    urls = utils.build_protected_resource_metadata_discovery_urls(None, endpoint.url)
    metadata = ProtectedResourceMetadata.model_validate_json(await _fetch_first_found(endpoint, urls))
    if not check_resource_allowed(endpoint.url, str(metadata.resource)):  # Or it could get another server's tokens.
        raise UpstreamError(ErrorCause.NO_REGISTRATION, "its metadata is that of another server")
    return metadata


async def _fetch_issuer_metadata(endpoint: Endpoint, issuer: str) -> OAuthMetadata:
    urls = utils.build_oauth_authorization_server_metadata_discovery_urls(issuer, endpoint.url)
    metadata = OAuthMetadata.model_validate_json(await _fetch_first_found(endpoint, urls))
    if not utils.issuers_match(str(metadata.issuer), issuer) or not metadata.registration_endpoint:
        raise UpstreamError(ErrorCause.NO_REGISTRATION, "no registration at its issuer")
    return metadata


async def _fetch_first_found(endpoint: Endpoint, urls: list[str]) -> bytes:
    for url in urls:
        status, body = await _send(endpoint, url)
        if status == 200:
            return body
    raise UpstreamError(ErrorCause.NO_REGISTRATION, "no metadata")


async def _send(
    endpoint: Endpoint, url: str, body: bytes | None = None, headers: Mapping[str, str] = {}
) -> tuple[int, bytes]:
    """Return the status and body from `url`. The request uses the server's proxy and CA, and none of its headers."""
    client = HttpClient(Endpoint(endpoint.slug, Transport.HTTP, url, ca_file=endpoint.ca_file, proxy=endpoint.proxy))
    try:
        async with asyncio.timeout(OAUTH_TIMEOUT_SECONDS):
            response = await client.send("POST" if body else "GET", {"Accept": "application/json", **headers}, body)
            return response.status, bytes(await read_body(response))
    except TimeoutError:
        raise UpstreamError(ErrorCause.NO_TOKEN, "timed out") from None
    except UpstreamError as error:
        if error.cause is ErrorCause.UNAUTHORIZED:
            return 401, b""
        raise UpstreamError(ErrorCause.NO_TOKEN, f"{urlsplit(url).hostname}: {error.cause}") from None
    finally:
        await client.close()
