"""This module checks servers and stores what they offer. Saving, the Test button and the schedule all use it."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from django.db import connection

from mcpcenter.actions.dry_run import run_and_roll_back
from mcpcenter.actions.servers import discovered_tools, health_records, member_files
from mcpcenter.calls.auth.upstream_access_tokens import AccessTokenSource
from mcpcenter.calls.discovery.diagnosis import Diagnosis, diagnose, diagnose_bad_schemas
from mcpcenter.calls.runtime.database import DatabaseThreads
from mcpcenter.models import Health, Secret, Server
from mcpcenter.models.servers import PERSONAL_AUTH_KINDS
from mcpcenter.policy.masks.masker import Masker
from mcpcenter.policy.masks.tool_definitions import sanitize_catalog
from mcpcenter.policy.tools.definition import UNUSABLE_KEY
from mcpcenter.policy.types import Catalog
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.auth.permissions import Verb, require_permission
from mcpcenter.queries.credentials.member_credentials import find_discovery_credentials
from mcpcenter.queries.servers.endpoints import build_endpoint, select_secret_values
from mcpcenter.upstream.diagnosis_steps import DiagnosisStep
from mcpcenter.upstream.errors import ErrorCause, UpstreamError

MAX_CONCURRENT_CHECKS = 8


class _Target(NamedTuple):
    """A target is a server to check, with the member's secrets or the OAuth account that it is checked with."""

    server: Server
    member_secrets: dict[str, str]
    account_id: int | None


def discover_servers(servers: Iterable[Server], *, by: Actor) -> list[Health]:
    """Check each server that is enabled and not local, store its catalog, and return the stored results.

    Call it outside any transaction.
    """
    servers = list(servers)
    for server in servers:
        require_permission(by, Verb.DISCOVER, server)
    secrets = Secret.reveal_matching(name__in={name for server in servers for name in server.secret_names})
    results = []
    for server, diagnosis in _diagnose_servers(servers, secrets):
        if diagnosis.catalog is not None:
            discovered_tools.store_catalog(server, diagnosis.catalog, by=by)
        result = Health(server=server)
        if diagnosis.error:
            result.step = str(diagnosis.step)
            result.cause = str(diagnosis.error.cause)
            result.detail = diagnosis.error.detail
        results.append(health_records.save_health(result))
    return results


@contextmanager
def preview_catalogs(change: Callable[[], list[Server]]) -> Iterator[dict[str, Catalog]]:
    """Yield the catalogs of the servers that `change` returns. The change is rolled back, for the block to make it."""
    servers, secrets = run_and_roll_back(lambda: (change(), Secret.reveal_matching()))
    try:
        diagnoses = _diagnose_servers(servers, secrets)
        yield {server.slug: diagnosis.catalog for server, diagnosis in diagnoses if diagnosis.catalog is not None}
    finally:
        member_files.transfer_dry_run_files(servers)


def _diagnose_servers(servers: list[Server], secrets: Mapping[str, str]) -> list[tuple[Server, Diagnosis]]:
    reachable = [server for server in servers if server.enabled and not server.local]
    if not reachable:
        return []
    targets = [_Target(server, *find_discovery_credentials(server)) for server in reachable]
    connection.close()  # No connection is held while a server works.
    return list(zip(reachable, asyncio.run(_diagnose_concurrently(targets, secrets)), strict=True))


async def _diagnose_concurrently(targets: list[_Target], secrets: Mapping[str, str]) -> list[Diagnosis]:
    slots = asyncio.Semaphore(MAX_CONCURRENT_CHECKS)
    database = DatabaseThreads(threads=1)

    async def diagnose_in_slot(target: _Target) -> Diagnosis:
        async with slots:
            return await _diagnose_target(target, secrets, database)

    try:
        return await asyncio.gather(*map(diagnose_in_slot, targets))
    finally:
        await database.close()


async def _diagnose_target(target: _Target, secrets: Mapping[str, str], database: DatabaseThreads) -> Diagnosis:
    server = target.server
    if server.auth in PERSONAL_AUTH_KINDS and not (target.member_secrets or target.account_id):
        return Diagnosis(None, DiagnosisStep.SECRETS, UpstreamError(ErrorCause.NO_LENDER))
    values = select_secret_values(server, secrets, target.member_secrets)
    token_source = AccessTokenSource(target.account_id, database) if target.account_id else None
    endpoint = replace(build_endpoint(server, values), has_credentials=False, get_access_token=token_source)
    diagnosis = await diagnose(endpoint)
    sent_secrets = set(values.values())
    if token_source:
        sent_secrets.update(token_source.masker.secrets)
    return _mask_secrets(diagnosis, sent_secrets)


def _mask_secrets(diagnosis: Diagnosis, secrets: set[str]) -> Diagnosis:
    """Mask the secrets in all that a server said, and report the definitions that sanitizing found unusable."""
    if diagnosis.error:
        diagnosis.error.detail = Masker(secrets).mask_text(diagnosis.error.detail)
    if diagnosis.catalog is None:
        return diagnosis
    catalog = sanitize_catalog(diagnosis.catalog, secrets)
    unusable = [name for (_kind, name), body in catalog.items() if UNUSABLE_KEY in body]
    if unusable and diagnosis.error is None:
        return diagnose_bad_schemas(catalog, unusable)
    return replace(diagnosis, catalog=catalog)
