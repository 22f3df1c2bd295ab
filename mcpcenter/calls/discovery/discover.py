"""Checking servers, and taking in what they offer. Saving, the Test button and the schedule all do this."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from django.db import connection

from mcpcenter.actions.dry_run import run_and_roll_back
from mcpcenter.actions.servers import discovered_tools, health_records, member_files
from mcpcenter.calls.auth.access_tokens import AccessTokenSource
from mcpcenter.calls.discovery.diagnosis import Diagnosis, diagnose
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


def discover_servers(servers: Iterable[Server], *, by: Actor) -> list[Health]:
    """One result for each server that the center can reach. Call it outside any transaction."""
    servers = list(servers)
    for server in servers:
        require_permission(by, Verb.DISCOVER, server)
    results = []
    for server, finding in _examine(servers, Secret.reveal_matching()):
        if finding.catalog is not None:
            discovered_tools.store_catalog(server, finding.catalog, by=by)
        result = Health(server=server)
        if failure := finding.failure:
            result.step, result.cause, result.detail = str(finding.step), str(failure.cause), failure.detail
        results.append(health_records.save_health(result))
    return results


@contextmanager
def preview_catalogs(change: Callable[[], list[Server]]) -> Iterator[dict[str, Catalog]]:
    """Yield what the servers that a change gives would offer. The change is undone, for the block to make it."""
    servers, secrets = run_and_roll_back(lambda: (change(), Secret.reveal_matching()))
    try:
        yield {server.slug: found.catalog for server, found in _examine(servers, secrets) if found.catalog is not None}
    finally:
        member_files.transfer_dry_run_files(servers)


def _examine(servers: list[Server], secrets: Mapping[str, str]) -> Iterator[tuple[Server, Diagnosis]]:
    asked = [server for server in servers if server.enabled and not server.local]
    logins = [(server, *find_discovery_credentials(server)) for server in asked]
    if logins:
        connection.close()  # No connection is held while a server works.
        yield from zip(asked, asyncio.run(_diagnose_all(logins, secrets)), strict=True)


async def _diagnose_all(
    logins: list[tuple[Server, dict[str, str], int | None]], secrets: Mapping[str, str]
) -> list[Diagnosis]:
    """With each server's secrets masked in all that it said."""
    turn, database = asyncio.Semaphore(MAX_CONCURRENT_CHECKS), DatabaseThreads(threads=1)

    async def in_turn(server: Server, own: dict[str, str], account_id: int | None) -> Diagnosis:
        if server.auth in PERSONAL_AUTH_KINDS and not (own or account_id):
            return Diagnosis(None, DiagnosisStep.SECRETS, UpstreamError(ErrorCause.NO_LENDER))
        values = select_secret_values(server, secrets, own)
        bearer = AccessTokenSource(account_id, database) if account_id else None
        async with turn:
            finding = await diagnose(
                replace(build_endpoint(server, values), has_credentials=False, get_access_token=bearer)
            )
        known = {*values.values(), *(bearer.masker.secrets if bearer else ())}
        if finding.failure:
            finding.failure.detail = Masker(known).mask_text(finding.failure.detail)
        if finding.catalog is None:
            return finding
        catalog = sanitize_catalog(finding.catalog, known)
        if finding.failure is None and (
            left_out := [name for (_, name), body in catalog.items() if UNUSABLE_KEY in body]
        ):
            return Diagnosis(
                catalog, DiagnosisStep.SCHEMAS, UpstreamError(ErrorCause.BAD_SCHEMAS, ", ".join(left_out[:10]))
            )
        return replace(finding, catalog=catalog)

    try:
        return await asyncio.gather(*(in_turn(*login) for login in logins))
    finally:
        await database.close()
