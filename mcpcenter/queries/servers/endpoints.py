"""This module turns a server's row into the settings with which it is reached, with its secrets filled in."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from django.conf import settings

from mcpcenter.models import Secret, Server
from mcpcenter.models.servers import PERSONAL_AUTH_KINDS
from mcpcenter.policy.credentials.references import SECRET_REFERENCE, resolve_references
from mcpcenter.policy.masks.masker import Masker
from mcpcenter.policy.tools.definition import hash_json
from mcpcenter.queries.servers.home_folders import get_server_folder
from mcpcenter.upstream.endpoint import SECRET_PLACEHOLDER, Endpoint, InstallSettings, Transport
from mcpcenter.upstream.errors import ErrorCause, UpstreamError
from mcpcenter.upstream.networking.oauth_types import OAuthClient
from mcpcenter.upstream.packages.runners import PACKAGE_VARIABLE_PATTERN, REGISTRY_VARIABLE_PATTERN


def select_secret_values(
    server: Server, secrets: Mapping[str, str], member_values: Mapping[str, str]
) -> dict[str, str]:
    """Return the values of the secrets that the server refers to, without those that are missing.

    Where the server takes a member's own value, a shared secret of the same name never stands in for it.
    """
    personal_names = server.personal_secret_names
    values = {name: (member_values if name in personal_names else secrets).get(name) for name in server.secret_names}
    return {name: value for name, value in values.items() if value}


def build_oauth_settings(server: Server) -> tuple[Endpoint, OAuthClient | None]:
    """Return the network settings for reaching the server's authorization server, and the center's client there.

    The client is None if the center has to register itself first.
    """
    secrets = Secret.reveal_matching(name__in=server.secret_names)
    endpoint = build_endpoint(server, secrets)
    if endpoint.missing_secret:
        raise UpstreamError(ErrorCause.MISSING_SECRET, endpoint.missing_secret)
    client_secret = resolve_references(server.oauth_client_secret, secrets)
    client = OAuthClient(
        server.url,
        server.oauth_token_url,
        server.oauth_client_id,
        client_secret,
        server.oauth_authorize_url,
        server.oauth_scope,
    )
    return endpoint, client if client.id else None


def build_result_masker(server: Server, secrets: Mapping[str, str]) -> Masker:
    """Return the masker that hides the server's secrets, and its chosen personal data, in results."""
    return Masker((secrets.get(name, "") for name in server.secret_names), server.mask, server.mask_patterns)


def _build_install_settings(server: Server, secrets: Mapping[str, str]) -> InstallSettings:
    """Return the command and variables with which the server's package is installed.

    The installer gets no secret except a registry's or a proxy's, and not even those if they are a member's own.
    """
    sources = {name: value for name, value in server.env.items() if PACKAGE_VARIABLE_PATTERN.fullmatch(name)}
    env = {}
    for name, value in server.env.items():
        secret_names = {reference[1] for reference in SECRET_REFERENCE.finditer(value)}
        is_shared = secret_names.isdisjoint(server.personal_secret_names)
        if not secret_names or (is_shared and REGISTRY_VARIABLE_PATTERN.fullmatch(name)):
            env[name] = resolve_references(value, secrets)
    return InstallSettings(
        command=tuple(SECRET_REFERENCE.sub(SECRET_PLACEHOLDER, part) for part in server.command),
        env=env,
        withheld_variables=tuple(name for name in server.env if name not in env),
        identity=hash_json([server.command, sorted(sources.items())]),
    )


def build_endpoint(server: Server, secrets: Mapping[str, str]) -> Endpoint:
    """Return the settings for connecting to the server. Secrets that are missing are named in `missing_secret`."""
    missing = sorted(server.secret_names - secrets.keys())
    values = defaultdict(lambda: "missing", secrets) if missing else secrets
    return Endpoint(
        slug=server.slug,
        transport=Transport(server.transport),
        url=resolve_references(server.url, values),
        headers={name: resolve_references(value, values) for name, value in server.headers.items()},
        command=tuple(resolve_references(part, values) for part in server.command),
        env={name: resolve_references(value, values) for name, value in server.env.items()},
        install_settings=_build_install_settings(server, values),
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
