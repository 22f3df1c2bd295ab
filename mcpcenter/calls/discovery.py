"""Checking servers, and taking in what they offer. Saving, the Test button and the schedule all do this."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace

from django.db import connection

from mcpcenter.actions import health, tools
from mcpcenter.actions.trial import rolled_back
from mcpcenter.calls.diagnosis import Finding, diagnose
from mcpcenter.models import Health, Server
from mcpcenter.policy.words import Catalog
from mcpcenter.queries.access import require
from mcpcenter.queries.actor import Actor
from mcpcenter.queries.endpoints import endpoint_of, masker_of, revealed_secrets
from mcpcenter.upstream.endpoint import Endpoint

AT_ONCE = 8


def discover(servers: Iterable[Server], *, by: Actor) -> list[Health]:
    """One result for each server that the center can reach. Call it outside any transaction."""
    servers = list(servers)
    for server in servers:
        require(by, "discover", server)
    results = []
    for server, finding in _examine(servers, revealed_secrets()):
        if finding.catalog is not None:
            tools.take_catalog(server, finding.catalog, by=by)
        result = Health(server=server)
        if failure := finding.failure:
            result.step, result.cause, result.detail = str(finding.step), str(failure.cause), failure.detail
        results.append(health.note(result))
    return results


def catalogs_after(change: Callable[[], list[Server]]) -> dict[str, Catalog]:
    """What the servers that a change gives would offer. The change itself is undone."""
    servers, secrets = rolled_back(lambda: (change(), revealed_secrets()))
    return {server.slug: found.catalog for server, found in _examine(servers, secrets) if found.catalog is not None}


def _examine(servers: list[Server], secrets: Mapping[str, str]) -> Iterator[tuple[Server, Finding]]:
    """With each server's secrets masked in all that it said."""
    asked = [server for server in servers if server.enabled and not server.local]
    if not asked:
        return
    connection.close()  # No connection is held while a server works.
    findings = asyncio.run(_diagnose_all([endpoint_of(server, secrets) for server in asked]))
    for server, finding in zip(asked, findings, strict=True):
        masker, catalog = masker_of(server, secrets), finding.catalog
        if finding.failure:
            finding.failure.detail = masker.text(finding.failure.detail)
        masked = catalog and {(kind, masker.text(name)): masker.value(body) for (kind, name), body in catalog.items()}
        yield server, replace(finding, catalog=masked)


async def _diagnose_all(endpoints: list[Endpoint]) -> list[Finding]:
    turn = asyncio.Semaphore(AT_ONCE)

    async def in_turn(endpoint: Endpoint) -> Finding:
        async with turn:
            return await diagnose(endpoint)

    return await asyncio.gather(*map(in_turn, endpoints))
