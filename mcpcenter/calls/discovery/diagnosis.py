"""Trying a server step by step, to name the first thing that is wrong."""

import asyncio
import re
import subprocess
from contextlib import suppress
from dataclasses import dataclass, replace

from mcpcenter.policy.definition import Definition
from mcpcenter.policy.words import Catalog, Kind
from mcpcenter.upstream import installation, runners, runtimes
from mcpcenter.upstream.catalog import discovery_errand, read_catalog
from mcpcenter.upstream.endpoint import Endpoint, Transport
from mcpcenter.upstream.failure import Cause, Failure
from mcpcenter.upstream.pool import Pool
from mcpcenter.upstream.steps import STEP_OF, Step

OLDEST_NODE = 18
LONGEST_SECONDS = 90
TRANSPORT_SIGNS = (Cause.HTTP_STATUS, Cause.UNREADABLE, Cause.NO_HANDSHAKE)


@dataclass(frozen=True, slots=True)
class Finding:
    catalog: Catalog | None = None
    step: Step | None = None
    failure: Failure | None = None


async def diagnose(endpoint: Endpoint) -> Finding:
    if endpoint.transport is not Transport.STDIO or endpoint.missing_secret:
        return await _try_out(endpoint)
    try:
        installed = await installation.ensure(endpoint)
        finding = await _try_out(endpoint)
        if (
            installed
            and not installed.program
            and _has_exited(finding)
            and (installed.error or _lacks_package(finding))
        ):
            # A script's installation can fail unnoticed, and a project can come to need other packages.
            installed = await installation.ensure(endpoint, anew=True)
            finding = await _try_out(endpoint)
            if installed and installed.error and _lacks_package(finding):
                raise Failure(Cause.NOT_INSTALLED, installed.error)
    except Failure as failure:
        found = await _underlying(endpoint, failure)
        return Finding(None, STEP_OF[found.cause], found)
    return finding


def _has_exited(finding: Finding) -> bool:
    return finding.failure is not None and finding.failure.cause is Cause.EXITED


def _lacks_package(finding: Finding) -> bool:
    return finding.failure is not None and bool(runners.MISSING_PACKAGE.search(finding.failure.detail))


async def _try_out(endpoint: Endpoint) -> Finding:
    pool, step = Pool(endpoint), Step.HANDSHAKE
    try:
        async with asyncio.timeout(LONGEST_SECONDS):
            await pool.terms(discovery_errand(pool))
            step = Step.LISTING
            catalog = await read_catalog(pool)
    except TimeoutError:
        return Finding(None, step, Failure(Cause.TIMEOUT, LONGEST_SECONDS))
    except Failure as failure:
        found = await _underlying(endpoint, failure) if step is Step.HANDSHAKE else failure
        return Finding(None, STEP_OF.get(found.cause, step), found)
    finally:
        await pool.close()
    if noise := pool.grounds.output.noise:
        return Finding(catalog, Step.OUTPUT, Failure(Cause.NOISE, noise))
    if bad := [name for (kind, name), body in catalog.items() if kind is Kind.TOOL and Definition(body).fault]:
        return Finding(catalog, Step.SCHEMAS, Failure(Cause.BAD_SCHEMAS, ", ".join(bad[:10])))
    return Finding(catalog)


async def _underlying(endpoint: Endpoint, failure: Failure) -> Failure:
    """What lies behind a failed handshake, where that can be found out."""
    if endpoint.transport is Transport.STDIO:
        has_run = failure.cause in (Cause.EXITED, Cause.NOT_INSTALLED)
        version = await asyncio.to_thread(_node_version, endpoint) if has_run else None
        if version and (version < OLDEST_NODE or "EBADENGINE" in failure.detail):
            return Failure(Cause.OLD_NODE, version)
    elif failure.cause in TRANSPORT_SIGNS:
        other = Transport.SSE if endpoint.transport is Transport.HTTP else Transport.HTTP
        pool = Pool(replace(endpoint, transport=other))
        try:
            with suppress(Failure, TimeoutError):
                await asyncio.wait_for(pool.terms(discovery_errand(pool)), 3)
                return Failure(Cause.WRONG_TRANSPORT, other)
        finally:
            await pool.close()
    return failure


def _node_version(endpoint: Endpoint) -> int | None:
    for program in runtimes.programs(endpoint):
        if program.name == "node":
            with suppress(OSError, subprocess.SubprocessError):
                said = subprocess.check_output([program, "--version"], env={}, timeout=10)
                return int(version[1]) if (version := re.match(rb"v(\d+)", said)) else None
    return None
