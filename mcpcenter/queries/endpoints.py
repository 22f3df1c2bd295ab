"""A server's row, with its secrets filled in."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from django.conf import settings

from mcpcenter.models import Secret, Server
from mcpcenter.models.servers import PERSONAL
from mcpcenter.policy.credentials import REFERENCE, resolve
from mcpcenter.policy.definition import digest
from mcpcenter.policy.masking import Masker
from mcpcenter.queries.homes import folder_of
from mcpcenter.upstream.endpoint import WITHHELD, Endpoint, Recipe, Transport
from mcpcenter.upstream.failure import Cause, Failure
from mcpcenter.upstream.oauth_values import Client
from mcpcenter.upstream.runners import PACKAGE_SETTING, REGISTRY_SETTING


def values_for(server: Server, secrets: Mapping[str, str], own: Mapping[str, str]) -> dict[str, str]:
    """Where a member's own value is wanted, a shared one of that name never stands in."""
    own_names = server.own_names
    values = {name: (own if name in own_names else secrets).get(name) for name in server.secret_names}
    return {name: value for name, value in values.items() if value}


def oauth_way(server: Server) -> tuple[Endpoint, Client | None]:
    """How its authorization server is reached, and the center's client there unless it has to register."""
    secrets = Secret.revealed(name__in=server.secret_names)
    if (way := endpoint_of(server, secrets)).missing_secret:
        raise Failure(Cause.MISSING_SECRET, way.missing_secret)
    secret, sign_in = resolve(server.oauth_client_secret, secrets), server.oauth_authorize_url
    client = Client(server.url, server.oauth_token_url, server.oauth_client_id, secret, sign_in, server.oauth_scope)
    return way, client if client.id else None


def result_masker_of(server: Server, secrets: Mapping[str, str]) -> Masker:
    return Masker((secrets.get(name, "") for name in server.secret_names), server.mask, server.mask_patterns)


def _recipe_of(server: Server, secrets: Mapping[str, str]) -> Recipe:
    """Leave out every secret but a registry's or a proxy's, and those too if they are a member's own."""
    sources = {name: value for name, value in server.env.items() if PACKAGE_SETTING.fullmatch(name)}
    env = {}
    for name, value in server.env.items():
        named = {reference[1] for reference in REFERENCE.finditer(value)}
        if not named or (REGISTRY_SETTING.fullmatch(name) and named.isdisjoint(server.own_names)):
            env[name] = resolve(value, secrets)
    return Recipe(
        command=tuple(REFERENCE.sub(WITHHELD, part) for part in server.command),
        env=env,
        withheld=tuple(name for name in server.env if name not in env),
        identity=digest([server.command, sorted(sources.items())]),
    )


def endpoint_of(server: Server, secrets: Mapping[str, str]) -> Endpoint:
    missing = sorted(server.secret_names - secrets.keys())
    values = defaultdict(lambda: "missing", secrets) if missing else secrets
    return Endpoint(
        slug=server.slug,
        transport=Transport(server.transport),
        url=resolve(server.url, values),
        headers={name: resolve(value, values) for name, value in server.headers.items()},
        command=tuple(resolve(part, values) for part in server.command),
        env={name: resolve(value, values) for name, value in server.env.items()},
        recipe=_recipe_of(server, values),
        home=folder_of(server),
        timeout=server.timeout,
        concurrency=server.concurrency,
        retries=server.retries,
        max_sessions=server.session_cap,
        shared=server.shared,
        sampling=server.sampling,
        send_identity=server.send_identity,
        ca_file=server.ca_file,
        proxy=resolve(server.proxy, values),
        sandbox=server.sandbox,
        folders=tuple(map(Path, server.folders)),
        read_folders=tuple(map(Path, server.read_folders)),
        hidden=(settings.DATA_DIR.parent if settings.DEMO else settings.DATA_DIR,),
        memory_mib=server.memory_mib,
        missing_secret=", ".join(missing),
        has_logins=bool(server.auth),
        personal=server.auth in PERSONAL,
    )
