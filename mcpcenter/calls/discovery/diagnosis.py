"""This module tries a server step by step, to name the first thing that is wrong with it."""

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
from mcpcenter.upstream.processes import executable_and_environment

MIN_NODE_VERSION = 18
TIMEOUT_SECONDS = 90
OTHER_TRANSPORT_TIMEOUT_SECONDS = 3
MAX_NAMED_TOOLS = 10
WRONG_TRANSPORT_SYMPTOMS = (ErrorCause.HTTP_STATUS, ErrorCause.UNREADABLE, ErrorCause.NO_HANDSHAKE)


@dataclass(frozen=True, slots=True)
class Diagnosis:
    """A diagnosis has what a server offers, if that could be read, and the first step that failed, if any."""

    catalog: Catalog | None = None
    step: DiagnosisStep | None = None
    error: UpstreamError | None = None


async def diagnose(endpoint: Endpoint) -> Diagnosis:
    """Install a server's package if need be, connect to it, and read its catalog."""
    if endpoint.transport is not Transport.STDIO or endpoint.missing_secret:
        return await _connect_and_list(endpoint)
    try:
        return await _install_and_list(endpoint)
    except UpstreamError as error:
        root_cause = await _find_root_cause(endpoint, error)
        return Diagnosis(None, STEP_BY_CAUSE[root_cause.cause], root_cause)


def diagnose_bad_schemas(catalog: Catalog, names: list[str]) -> Diagnosis:
    """Return the diagnosis of a server that works, except that the definitions with these names are unusable."""
    error = UpstreamError(ErrorCause.BAD_SCHEMAS, ", ".join(names[:MAX_NAMED_TOOLS]))
    return Diagnosis(catalog, DiagnosisStep.SCHEMAS, error)


async def _install_and_list(endpoint: Endpoint) -> Diagnosis:
    installed = await installer.ensure_installed(endpoint)
    diagnosis = await _connect_and_list(endpoint)
    if not installed or installed.program or not _has_exited(diagnosis):
        return diagnosis
    # A script's installation can fail unnoticed, and a project can come to need other packages.
    if installed.error or _lacks_package(diagnosis):
        installed = await installer.ensure_installed(endpoint, reinstall=True)
        diagnosis = await _connect_and_list(endpoint)
        if installed and installed.error and _lacks_package(diagnosis):
            raise UpstreamError(ErrorCause.NOT_INSTALLED, installed.error)
    return diagnosis


def _has_exited(diagnosis: Diagnosis) -> bool:
    return diagnosis.error is not None and diagnosis.error.cause is ErrorCause.EXITED


def _lacks_package(diagnosis: Diagnosis) -> bool:
    return diagnosis.error is not None and bool(runners.MISSING_PACKAGE_PATTERN.search(diagnosis.error.detail))


async def _connect_and_list(endpoint: Endpoint) -> Diagnosis:
    pool = ConnectionPool(endpoint)
    step = DiagnosisStep.HANDSHAKE
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            await pool.connect(build_discovery_request(pool))
            step = DiagnosisStep.LISTING
            catalog = await read_catalog(pool)
    except TimeoutError:
        return Diagnosis(None, step, UpstreamError(ErrorCause.TIMEOUT, TIMEOUT_SECONDS))
    except UpstreamError as error:
        root_cause = await _find_root_cause(endpoint, error) if step is DiagnosisStep.HANDSHAKE else error
        return Diagnosis(None, STEP_BY_CAUSE.get(root_cause.cause, step), root_cause)
    finally:
        await pool.close()
    if noise := pool.context.output.noise:
        return Diagnosis(catalog, DiagnosisStep.OUTPUT, UpstreamError(ErrorCause.NOISE, noise))
    invalid = [name for (kind, name), body in catalog.items() if kind is ToolKind.TOOL and Definition(body).error]
    return diagnose_bad_schemas(catalog, invalid) if invalid else Diagnosis(catalog)


async def _find_root_cause(endpoint: Endpoint, error: UpstreamError) -> UpstreamError:
    """Return an old Node or a wrong transport as the error, if that explains a failed handshake, or else `error`."""
    if endpoint.transport is Transport.STDIO:
        has_run = error.cause in (ErrorCause.EXITED, ErrorCause.NOT_INSTALLED)
        version = await asyncio.to_thread(_find_node_version, endpoint) if has_run else None
        if version and (version < MIN_NODE_VERSION or "EBADENGINE" in error.detail):
            return UpstreamError(ErrorCause.OLD_NODE, version)
    elif error.cause in WRONG_TRANSPORT_SYMPTOMS:
        other = Transport.SSE if endpoint.transport is Transport.HTTP else Transport.HTTP
        pool = ConnectionPool(replace(endpoint, transport=other))
        try:
            with suppress(UpstreamError, TimeoutError):
                await asyncio.wait_for(pool.connect(build_discovery_request(pool)), OTHER_TRANSPORT_TIMEOUT_SECONDS)
                return UpstreamError(ErrorCause.WRONG_TRANSPORT, other)
        finally:
            await pool.close()
    return error


def _find_node_version(endpoint: Endpoint) -> int | None:
    """Return the major version of the Node that runs a server, or None if it has none."""
    for program in executable_and_environment.find_executables(endpoint):
        if program.name == "node":
            with suppress(OSError, subprocess.SubprocessError):
                output = subprocess.check_output([program, "--version"], env={}, timeout=10)
                match = re.match(rb"v(\d+)", output)
                return int(match[1]) if match else None
    return None
