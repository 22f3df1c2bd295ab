"""The center as an OAuth client of a server: finding its authorization server, registering, and getting tokens."""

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

USUAL_SECONDS, EARLY_SECONDS = 3600, 60


async def _send(
    way: Endpoint, url: str, body: bytes | None = None, headers: Mapping[str, str] = {}
) -> tuple[int, bytes]:
    """By the server's proxy and CA, and with none of its headers."""
    network = HttpClient(Endpoint(way.slug, Transport.HTTP, url, ca_file=way.ca_file, proxy=way.proxy))
    try:
        async with asyncio.timeout(OAUTH_TIMEOUT_SECONDS):
            reply = await network.send("POST" if body else "GET", {"Accept": "application/json", **headers}, body)
            return reply.status, bytes(await read_body(reply))
    except TimeoutError:
        raise UpstreamError(ErrorCause.NO_TOKEN, "timed out") from None
    except UpstreamError as failure:
        if failure.cause is ErrorCause.UNAUTHORIZED:
            return 401, b""
        raise UpstreamError(ErrorCause.NO_TOKEN, f"{urlsplit(url).hostname}: {failure.cause}") from None
    finally:
        await network.close()


async def _document(way: Endpoint, urls: list[str]) -> bytes:
    for url in urls:
        status, body = await _send(way, url)
        if status == 200:
            return body
    raise UpstreamError(ErrorCause.NO_REGISTRATION, "no metadata")


async def register_client(way: Endpoint, redirect_uri: str, scope: str) -> OAuthClient:
    try:
        places = utils.build_protected_resource_metadata_discovery_urls(None, way.url)
        resource = ProtectedResourceMetadata.model_validate_json(await _document(way, places))
        if not check_resource_allowed(way.url, str(resource.resource)):  # Or it could get another server's tokens.
            raise UpstreamError(ErrorCause.NO_REGISTRATION, "its metadata is that of another server")
        issuer = str(resource.authorization_servers[0])
        places = utils.build_oauth_authorization_server_metadata_discovery_urls(issuer, way.url)
        found = OAuthMetadata.model_validate_json(await _document(way, places))
        if not utils.issuers_match(str(found.issuer), issuer) or not found.registration_endpoint:
            raise UpstreamError(ErrorCause.NO_REGISTRATION, "no registration at its issuer")
        about: Json = {"client_name": "MCP Center", "redirect_uris": [redirect_uri]}
        about |= {"grant_types": ["authorization_code", "refresh_token"], "token_endpoint_auth_method": "none"}
        as_json = {"Content-Type": "application/json"}
        _status, body = await _send(way, str(found.registration_endpoint), msgspec.json.encode(about), as_json)
        given = msgspec.json.decode(body, type=Json)
        return OAuthClient(
            resource=str(resource.resource),
            token_url=str(found.token_endpoint),
            id=str(given["client_id"]),
            secret=str(given.get("client_secret") or ""),
            authorize_url=str(found.authorization_endpoint),
            scope=scope or " ".join(resource.scopes_supported or ()),
            issuer=issuer,
        )
    except (ValueError, KeyError):
        raise UpstreamError(ErrorCause.NO_REGISTRATION, "its answer is not valid OAuth") from None


async def fetch_tokens(way: Endpoint, client: OAuthClient, grant: Mapping[str, str]) -> OAuthTokens:
    """Raises `Failure`: UNAUTHORIZED if the grant or the client is refused, and NO_TOKEN if it may work later."""
    form, headers = {**grant, "resource": client.resource}, {"Content-Type": "application/x-www-form-urlencoded"}
    if client.secret:
        pair = b64encode(f"{quote(client.id, safe='')}:{quote(client.secret, safe='')}".encode()).decode()
        basic = headers | {"Authorization": f"Basic {pair}"}
        status, body = await _send(way, client.token_url, urlencode(form).encode(), basic)
        form["client_secret"] = client.secret
    if not client.secret or status == 401 or b"invalid_client" in body:  # Some take the secret only in the form.
        status, body = await _send(way, client.token_url, urlencode(form | {"client_id": client.id}).encode(), headers)
    if status in (400, 401):
        raise UpstreamError(ErrorCause.UNAUTHORIZED, 401)
    try:
        given = OAuthToken.model_validate_json(body)
    except ValueError:
        raise UpstreamError(ErrorCause.NO_TOKEN, f"HTTP {status}") from None
    seconds = given.expires_in or USUAL_SECONDS
    expires_at, refresh = time.time() + seconds, given.refresh_token or grant.get("refresh_token", "")
    return OAuthTokens(given.access_token, refresh, expires_at - min(EARLY_SECONDS, seconds / 2), expires_at)
