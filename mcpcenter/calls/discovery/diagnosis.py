"""Trying a server step by step, to name the first thing that is wrong."""

import asyncio
import re
import subprocess
from contextlib import suppress
from dataclasses import dataclass, replace

from mcpcenter.policy.tools.definition import Definition
from mcpcenter.policy.types import Catalog, ToolKind
from mcpcenter.upstream.catalog import build_discovery_request, read_catalog
from mcpcenter.upstream.connections.pool import ConnectionPool
from mcpcenter.upstream.diagnosis_steps import STEP_BY_CAUSE, DiagnosisStep
from mcpcenter.upstream.endpoint import Endpoint, Transport
from mcpcenter.upstream.errors import ErrorCause, UpstreamError
from mcpcenter.upstream.packages import installer, runners
from mcpcenter.upstream.processes import executables

MIN_NODE_VERSION = 18
TIMEOUT_SECONDS = 90
WRONG_TRANSPORT_SYMPTOMS = (ErrorCause.HTTP_STATUS, ErrorCause.UNREADABLE, ErrorCause.NO_HANDSHAKE)


@dataclass(frozen=True, slots=True)
class Diagnosis:
    catalog: Catalog | None = None
    step: DiagnosisStep | None = None
    failure: UpstreamError | None = None


async def diagnose(endpoint: Endpoint) -> Diagnosis:
    if endpoint.transport is not Transport.STDIO or endpoint.missing_secret:
        return await _try_out(endpoint)
    try:
        installed = await installer.ensure_installed(endpoint)
        finding = await _try_out(endpoint)
        if (
            installed
            and not installed.program
            and _has_exited(finding)
            and (installed.error or _lacks_package(finding))
        ):
            # A script's installation can fail unnoticed, and a project can come to need other packages.
            installed = await installer.ensure_installed(endpoint, reinstall=True)
            finding = await _try_out(endpoint)
            if installed and installed.error and _lacks_package(finding):
                raise UpstreamError(ErrorCause.NOT_INSTALLED, installed.error)
    except UpstreamError as failure:
        found = await _underlying(endpoint, failure)
        return Diagnosis(None, STEP_BY_CAUSE[found.cause], found)
    return finding


def _has_exited(finding: Diagnosis) -> bool:
    return finding.failure is not None and finding.failure.cause is ErrorCause.EXITED


def _lacks_package(finding: Diagnosis) -> bool:
    return finding.failure is not None and bool(runners.MISSING_PACKAGE_PATTERN.search(finding.failure.detail))


async def _try_out(endpoint: Endpoint) -> Diagnosis:
    pool, step = ConnectionPool(endpoint), DiagnosisStep.HANDSHAKE
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            await pool.connect(build_discovery_request(pool))
            step = DiagnosisStep.LISTING
            catalog = await read_catalog(pool)
    except TimeoutError:
        return Diagnosis(None, step, UpstreamError(ErrorCause.TIMEOUT, TIMEOUT_SECONDS))
    except UpstreamError as failure:
        found = await _underlying(endpoint, failure) if step is DiagnosisStep.HANDSHAKE else failure
        return Diagnosis(None, STEP_BY_CAUSE.get(found.cause, step), found)
    finally:
        await pool.close()
    if noise := pool.context.output.noise:
        return Diagnosis(catalog, DiagnosisStep.OUTPUT, UpstreamError(ErrorCause.NOISE, noise))
    if bad := [name for (kind, name), body in catalog.items() if kind is ToolKind.TOOL and Definition(body).error]:
        return Diagnosis(catalog, DiagnosisStep.SCHEMAS, UpstreamError(ErrorCause.BAD_SCHEMAS, ", ".join(bad[:10])))
    return Diagnosis(catalog)


async def _underlying(endpoint: Endpoint, failure: UpstreamError) -> UpstreamError:
    """What lies behind a failed handshake, where that can be found out."""
    if endpoint.transport is Transport.STDIO:
        has_run = failure.cause in (ErrorCause.EXITED, ErrorCause.NOT_INSTALLED)
        version = await asyncio.to_thread(_node_version, endpoint) if has_run else None
        if version and (version < MIN_NODE_VERSION or "EBADENGINE" in failure.detail):
            return UpstreamError(ErrorCause.OLD_NODE, version)
    elif failure.cause in WRONG_TRANSPORT_SYMPTOMS:
        other = Transport.SSE if endpoint.transport is Transport.HTTP else Transport.HTTP
        pool = ConnectionPool(replace(endpoint, transport=other))
        try:
            with suppress(UpstreamError, TimeoutError):
                await asyncio.wait_for(pool.connect(build_discovery_request(pool)), 3)
                return UpstreamError(ErrorCause.WRONG_TRANSPORT, other)
        finally:
            await pool.close()
    return failure


def _node_version(endpoint: Endpoint) -> int | None:
    for program in executables.find_executables(endpoint):
        if program.name == "node":
            with suppress(OSError, subprocess.SubprocessError):
                said = subprocess.check_output([program, "--version"], env={}, timeout=10)
                return int(version[1]) if (version := re.match(rb"v(\d+)", said)) else None
    return None
