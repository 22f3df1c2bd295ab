"""A server's row, with its secrets filled in."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from django.conf import settings

from mcpcenter.models import Secret, Server
from mcpcenter.models.servers import PERSONAL_AUTH_KINDS
from mcpcenter.policy.credentials import SECRET_REFERENCE, resolve_references
from mcpcenter.policy.masks.masker import Masker
from mcpcenter.policy.tools.definition import hash_json
from mcpcenter.queries.servers.home_folders import get_server_folder
from mcpcenter.upstream.endpoint import SECRET_PLACEHOLDER, Endpoint, InstallSettings, Transport
from mcpcenter.upstream.errors import ErrorCause, UpstreamError
from mcpcenter.upstream.networking.oauth_types import OAuthClient
from mcpcenter.upstream.packages.runners import PACKAGE_VARIABLE_PATTERN, REGISTRY_VARIABLE_PATTERN


def select_secret_values(server: Server, secrets: Mapping[str, str], own: Mapping[str, str]) -> dict[str, str]:
    """Where a member's own value is wanted, a shared one of that name never stands in."""
    own_names = server.personal_secret_names
    values = {name: (own if name in own_names else secrets).get(name) for name in server.secret_names}
    return {name: value for name, value in values.items() if value}


def build_oauth_settings(server: Server) -> tuple[Endpoint, OAuthClient | None]:
    """How its authorization server is reached, and the center's client there unless it has to register."""
    secrets = Secret.reveal_matching(name__in=server.secret_names)
    if (way := build_endpoint(server, secrets)).missing_secret:
        raise UpstreamError(ErrorCause.MISSING_SECRET, way.missing_secret)
    secret, sign_in = resolve_references(server.oauth_client_secret, secrets), server.oauth_authorize_url
    client = OAuthClient(
        server.url, server.oauth_token_url, server.oauth_client_id, secret, sign_in, server.oauth_scope
    )
    return way, client if client.id else None


def build_result_masker(server: Server, secrets: Mapping[str, str]) -> Masker:
    return Masker((secrets.get(name, "") for name in server.secret_names), server.mask, server.mask_patterns)


def _recipe_of(server: Server, secrets: Mapping[str, str]) -> InstallSettings:
    """Leave out every secret but a registry's or a proxy's, and those too if they are a member's own."""
    sources = {name: value for name, value in server.env.items() if PACKAGE_VARIABLE_PATTERN.fullmatch(name)}
    env = {}
    for name, value in server.env.items():
        named = {reference[1] for reference in SECRET_REFERENCE.finditer(value)}
        if not named or (REGISTRY_VARIABLE_PATTERN.fullmatch(name) and named.isdisjoint(server.personal_secret_names)):
            env[name] = resolve_references(value, secrets)
    return InstallSettings(
        command=tuple(SECRET_REFERENCE.sub(SECRET_PLACEHOLDER, part) for part in server.command),
        env=env,
        withheld_variables=tuple(name for name in server.env if name not in env),
        identity=hash_json([server.command, sorted(sources.items())]),
    )


def build_endpoint(server: Server, secrets: Mapping[str, str]) -> Endpoint:
    missing = sorted(server.secret_names - secrets.keys())
    values = defaultdict(lambda: "missing", secrets) if missing else secrets
    return Endpoint(
        slug=server.slug,
        transport=Transport(server.transport),
        url=resolve_references(server.url, values),
        headers={name: resolve_references(value, values) for name, value in server.headers.items()},
        command=tuple(resolve_references(part, values) for part in server.command),
        env={name: resolve_references(value, values) for name, value in server.env.items()},
        install_settings=_recipe_of(server, values),
        server_folder=get_server_folder(server),
        timeout=server.timeout,
        concurrency=server.concurrency,
        retries=server.retries,
        max_sessions=server.session_cap,
        shared=server.shared,
        sampling=server.sampling,
        send_identity=server.send_identity,
        ca_file=server.ca_file,
        proxy=resolve_references(server.proxy, values),
        sandbox=server.sandbox,
        folders=tuple(map(Path, server.folders)),
        read_folders=tuple(map(Path, server.read_folders)),
        hidden_folders=(settings.DATA_DIR.parent if settings.DEMO else settings.DATA_DIR,),
        memory_mib=server.memory_mib,
        missing_secret=", ".join(missing),
        has_credentials=bool(server.auth),
        has_member_credentials=server.auth in PERSONAL_AUTH_KINDS,
    )
