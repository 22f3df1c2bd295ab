"""Checking servers, and taking in what they offer. Saving, the Test button and the schedule all do this."""

import asyncio
from collections.abc import Iterable

from django.db import connection

from mcpcenter.actions import health, tools
from mcpcenter.calls.diagnosis import Finding, diagnose
from mcpcenter.models import Health, Server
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
    asked = [server for server in servers if server.enabled and not server.local]
    if not asked:
        return []
    secrets = revealed_secrets()
    connection.close()  # No connection is held while a server works.
    findings = asyncio.run(_diagnose_all([endpoint_of(server, secrets) for server in asked]))
    results = []
    for server, finding in zip(asked, findings, strict=True):
        masker, result = masker_of(server, secrets), Health(server=server)
        if finding.catalog is not None:
            found = {(kind, masker.text(name)): masker.value(body) for (kind, name), body in finding.catalog.items()}
            tools.take_catalog(server, found, by=by)
        if failure := finding.failure:
            result.step, result.cause, result.detail = (
                str(finding.step),
                str(failure.cause),
                masker.text(failure.detail),
            )
        results.append(health.note(result))
    return results


async def _diagnose_all(endpoints: list[Endpoint]) -> list[Finding]:
    turn = asyncio.Semaphore(AT_ONCE)

    async def in_turn(endpoint: Endpoint) -> Finding:
        async with turn:
            return await diagnose(endpoint)

    return await asyncio.gather(*map(in_turn, endpoints))
