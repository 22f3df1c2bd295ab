"""Runs a server's command, in its sandbox and without its secrets, until its package is installed."""

import asyncio
import time
from dataclasses import replace
from pathlib import Path
from subprocess import PIPE, STDOUT

from mcpcenter.upstream import file_trees
from mcpcenter.upstream.endpoint import SECRET_PLACEHOLDER, Endpoint
from mcpcenter.upstream.errors import ErrorCause, UpstreamError
from mcpcenter.upstream.packages import runners
from mcpcenter.upstream.packages.runners import RunnerUsage
from mcpcenter.upstream.processes import sandbox
from mcpcenter.upstream.processes.child_process import run_child_process
from mcpcenter.upstream.processes.executable_and_environment import build_environment
from mcpcenter.upstream.processes.output import MAX_OUTPUT_BYTES, OutputBuffer

MAX_INSTALL_SECONDS = 1800
MAX_SILENCE_SECONDS = 20  # How long a server may stay silent once its package is there.
MAX_ERROR_LINES = 20
SHELL_NAME = "install-only"
PING = b'{"jsonrpc":"2.0","id":"installed","method":"ping"}\n'


async def run_install_command(endpoint: Endpoint, usage: RunnerUsage, home: Path, files: Path) -> str:
    """Install the server's package into `files`. Return why the command failed, or an empty string."""
    shell = files / SHELL_NAME
    shell.write_text(runners.INSTALL_ONLY_SHELL)
    shell.chmod(0o755)
    error = await _run(endpoint, usage, home, files)
    file_trees.delete(shell)
    return error


async def _run(endpoint: Endpoint, usage: RunnerUsage, home: Path, files: Path) -> str:
    command, env = _build_command(endpoint, usage, home, files)
    # Only npx can be kept from starting the server.
    starts_server = usage.direct_runner is not runners.NPX
    output = OutputBuffer()
    async with run_child_process(command, env=env, cwd=home, stdin=PIPE, stdout=PIPE, stderr=STDOUT) as process:
        assert process.stdin and process.stdout
        # A server that starts answers this, and ends with its input.
        process.stdin.write(PING)
        process.stdin.close()
        reading = asyncio.create_task(_read_until_answer(process.stdout, output))
        try:
            if not await _wait_until_installed(reading, files, may_be_silent=starts_server):
                error = _format_error(output, f"stopped after {MAX_INSTALL_SECONDS} s")
                raise UpstreamError(ErrorCause.NOT_INSTALLED, error)
            if not reading.done() or reading.result():
                return ""
            status = await asyncio.wait_for(process.wait(), MAX_SILENCE_SECONDS)
        finally:
            reading.cancel()
    # A server that ends for lack of its secrets has been installed all the same.
    if status == 0 or (starts_server and status in range(128) and runners.find_installed_roots(files)):
        return ""
    output.add(b"\n")
    return _format_error(output, f"exit status {status}")


def _build_command(endpoint: Endpoint, usage: RunnerUsage, home: Path, files: Path) -> tuple[list[str], dict[str, str]]:
    """Return the command line and environment for the installation."""
    settings = endpoint.install_settings
    server_env = dict(settings.env)
    if usage.script:  # A script may insist on a variable before it calls the runner.
        server_env |= dict.fromkeys(settings.withheld_variables, SECRET_PLACEHOLDER)
    without_secrets = replace(endpoint, command=settings.command, env=server_env)

    visible_home, visible_files = sandbox.get_visible_paths(endpoint, home, files)
    env = build_environment(without_secrets, visible_home)
    env |= runners.build_cache_variables(visible_files, usage)
    env |= runners.INSTALL_VARIABLES
    env["npm_config_script_shell"] = str(visible_files / SHELL_NAME)
    if endpoint.sandbox:
        return sandbox.wrap_command(without_secrets, home, files, settings.command), env
    return list(settings.command), env


def _format_error(output: OutputBuffer, reason: str) -> str:
    """Return the last lines that say something, and then why the command ended."""
    lines = [line for line in output.text.splitlines() if not line.startswith(("npm http", "npm info using"))]
    return "\n".join([*lines[-MAX_ERROR_LINES:], f"({reason})"])


async def _read_until_answer(stream: asyncio.StreamReader, output: OutputBuffer) -> bool:
    """Return True once the server itself has answered, and False at the end of the output."""
    while chunk := await stream.read(MAX_OUTPUT_BYTES):
        output.add(chunk)
        if b'"jsonrpc"' in chunk and b'"installed"' in chunk and PING.strip() not in chunk:
            return True
    return False


async def _wait_until_installed(reading: asyncio.Task[bool], files: Path, *, may_be_silent: bool) -> bool:
    """Wait for the command's answer or end, or for a package whose server gives neither. Return False on timeout."""
    deadline = time.monotonic() + MAX_INSTALL_SECONDS
    roots: list[str] = []
    while time.monotonic() < deadline:
        await asyncio.wait([reading], timeout=min(MAX_SILENCE_SECONDS, deadline - time.monotonic()))
        if reading.done() or (roots and roots == runners.find_installed_roots(files)):
            return True
        if may_be_silent:
            roots = runners.find_installed_roots(files)
    return False
