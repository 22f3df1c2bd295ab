"""Checking servers, and taking in what they offer. Saving, the Test button and the schedule all do this."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from django.db import connection

from mcpcenter.actions import health, homes, tools
from mcpcenter.actions.trial import rolled_back
from mcpcenter.calls.auth.access_tokens import Bearer
from mcpcenter.calls.discovery.diagnosis import Finding, diagnose
from mcpcenter.calls.runtime.database import DatabaseThreads
from mcpcenter.models import Health, Secret, Server
from mcpcenter.models.servers import PERSONAL
from mcpcenter.policy.definition import UNUSABLE_KEY
from mcpcenter.policy.intake import admit
from mcpcenter.policy.masking import Masker
from mcpcenter.policy.words import Catalog
from mcpcenter.queries.access import require
from mcpcenter.queries.actor import Actor
from mcpcenter.queries.credentials import for_discovery
from mcpcenter.queries.endpoints import endpoint_of, values_for
from mcpcenter.upstream.failure import Cause, Failure
from mcpcenter.upstream.steps import Step

AT_ONCE = 8


def discover(servers: Iterable[Server], *, by: Actor) -> list[Health]:
    """One result for each server that the center can reach. Call it outside any transaction."""
    servers = list(servers)
    for server in servers:
        require(by, "discover", server)
    results = []
    for server, finding in _examine(servers, Secret.revealed()):
        if finding.catalog is not None:
            tools.take_catalog(server, finding.catalog, by=by)
        result = Health(server=server)
        if failure := finding.failure:
            result.step, result.cause, result.detail = str(finding.step), str(failure.cause), failure.detail
        results.append(health.note(result))
    return results


@contextmanager
def catalogs_after(change: Callable[[], list[Server]]) -> Iterator[dict[str, Catalog]]:
    """Yield what the servers that a change gives would offer. The change is undone, for the block to make it."""
    servers, secrets = rolled_back(lambda: (change(), Secret.revealed()))
    try:
        yield {server.slug: found.catalog for server, found in _examine(servers, secrets) if found.catalog is not None}
    finally:
        homes.hand_on_trial_files(servers)


def _examine(servers: list[Server], secrets: Mapping[str, str]) -> Iterator[tuple[Server, Finding]]:
    asked = [server for server in servers if server.enabled and not server.local]
    logins = [(server, *for_discovery(server)) for server in asked]
    if logins:
        connection.close()  # No connection is held while a server works.
        yield from zip(asked, asyncio.run(_diagnose_all(logins, secrets)), strict=True)


async def _diagnose_all(
    logins: list[tuple[Server, dict[str, str], int | None]], secrets: Mapping[str, str]
) -> list[Finding]:
    """With each server's secrets masked in all that it said."""
    turn, database = asyncio.Semaphore(AT_ONCE), DatabaseThreads(threads=1)

    async def in_turn(server: Server, own: dict[str, str], account_id: int | None) -> Finding:
        if server.auth in PERSONAL and not (own or account_id):
            return Finding(None, Step.SECRETS, Failure(Cause.NO_LENDER))
        values = values_for(server, secrets, own)
        bearer = Bearer(account_id, database) if account_id else None
        async with turn:
            finding = await diagnose(replace(endpoint_of(server, values), has_logins=False, bearer=bearer))
        known = {*values.values(), *(bearer.masker.secrets if bearer else ())}
        if finding.failure:
            finding.failure.detail = Masker(known).text(finding.failure.detail)
        if finding.catalog is None:
            return finding
        catalog = admit(finding.catalog, known)
        if finding.failure is None and (
            left_out := [name for (_, name), body in catalog.items() if UNUSABLE_KEY in body]
        ):
            return Finding(catalog, Step.SCHEMAS, Failure(Cause.BAD_SCHEMAS, ", ".join(left_out[:10])))
        return replace(finding, catalog=catalog)

    try:
        return await asyncio.gather(*(in_turn(*login) for login in logins))
    finally:
        await database.close()
