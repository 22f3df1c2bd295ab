"""A server's row, with its secrets filled in."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from django.conf import settings

from mcpcenter.models import Secret, Server
from mcpcenter.policy.credentials import resolve
from mcpcenter.policy.masking import Masker
from mcpcenter.upstream.endpoint import Endpoint, Transport


def revealed_secrets() -> dict[str, str]:
    return {secret.name: secret.reveal() for secret in Secret.objects.all()}


def masker_of(server: Server, secrets: Mapping[str, str]) -> Masker:
    return Masker(secrets.get(name, "") for name in server.secret_names)


def result_masker_of(server: Server, secrets: Mapping[str, str]) -> Masker:
    return Masker((secrets.get(name, "") for name in server.secret_names), server.mask, server.mask_patterns)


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
        home=settings.DATA_DIR / "homes" / f"{server.slug}-{server.pk}",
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
    )
