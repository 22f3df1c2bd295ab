"""Asking servers what they offer."""

import asyncio
from collections.abc import Iterable

from django.db import connection
from mcp.shared.exceptions import MCPError

from mcpcenter.actions import health, tools
from mcpcenter.models import Health, Server
from mcpcenter.policy.words import Catalog
from mcpcenter.queries.access import require
from mcpcenter.queries.actor import Actor
from mcpcenter.queries.endpoints import endpoint_of, masker_of, revealed_secrets
from mcpcenter.upstream.catalog import read_catalog
from mcpcenter.upstream.endpoint import Endpoint
from mcpcenter.upstream.failure import Cause, Failure
from mcpcenter.upstream.pool import Pool

AT_ONCE = 8
LONGEST_SECONDS = 90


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
    findings = asyncio.run(_read_all([endpoint_of(server, secrets) for server in asked]))
    results = []
    for server, found in zip(asked, findings, strict=True):
        masker = masker_of(server, secrets)
        if isinstance(found, Failure):
            results.append(health.note(server, found.cause, masker.text(found.detail)))
        else:
            tools.take_catalog(server, {key: masker.value(body) for key, body in found.items()}, by=by)
            results.append(health.note(server))
    return results


async def _read_all(endpoints: list[Endpoint]) -> list[Catalog | Failure]:
    turn = asyncio.Semaphore(AT_ONCE)

    async def read(endpoint: Endpoint) -> Catalog | Failure:
        async with turn:
            pool = Pool(endpoint)
            try:
                return await asyncio.wait_for(read_catalog(pool), LONGEST_SECONDS)
            except TimeoutError:
                return Failure(Cause.TIMEOUT, LONGEST_SECONDS)
            except MCPError as error:
                return Failure(Cause.UNREADABLE, error.message)
            except Failure as failure:
                return failure
            finally:
                await pool.close()

    return await asyncio.gather(*map(read, endpoints))
