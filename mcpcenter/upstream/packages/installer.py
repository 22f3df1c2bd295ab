"""Installing a server's package: once, under a lock, in the sandbox, and without the server's secrets.

Each attempt has a new folder, which counts only once a record names it. No server ever runs from that folder: each
member gets a copy.
"""

import asyncio
import os
import secrets
import stat
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from subprocess import PIPE, STDOUT

import msgspec

from mcpcenter.policy.tools.definition import hash_json
from mcpcenter.upstream import file_trees
from mcpcenter.upstream.endpoint import SECRET_PLACEHOLDER, Endpoint
from mcpcenter.upstream.errors import ErrorCause, UpstreamError
from mcpcenter.upstream.locks import FileLock
from mcpcenter.upstream.packages import runners
from mcpcenter.upstream.packages.runners import Program, RunnerUsage
from mcpcenter.upstream.processes import sandbox
from mcpcenter.upstream.processes.child_process import run_child_process
from mcpcenter.upstream.processes.executables import build_environment, find_executables
from mcpcenter.upstream.processes.output import MAX_OUTPUT_BYTES, OutputBuffer

WAIT_SECONDS = 60  # After this a caller is told that the installation goes on.
MAX_INSTALL_SECONDS = 1800
QUIET_SECONDS = 20  # How long a server may stay silent once its package is there.
KEEP_UNUSED_SECONDS = 24 * 3600
ERROR_LINES = 20
PING = b'{"jsonrpc":"2.0","id":"installed","method":"ping"}\n'


class Installation(msgspec.Struct, frozen=True):
    key: str  # The digest of all that it depends on: the settings, and the runner and script on this machine.
    settings: tuple[str, bool]
    name: str  # Of its folder.
    program: Program | None = None
    error: str = ""  # What a script printed that failed with nothing installed. It may have needed no package.


_running: dict[tuple[Path, str], Future[Installation]] = {}
_running_lock = threading.Lock()


def get_installations_folder(endpoint: Endpoint) -> Path:
    return endpoint.server_folder / "installed"


def get_installed_files(endpoint: Endpoint, installation: Installation) -> Path:
    return get_installations_folder(endpoint) / installation.name / "files"


def open_reading_lock(endpoint: Endpoint) -> FileLock:
    """Return the lock that is shared while an installation is copied, and held alone while one is deleted."""
    return FileLock(endpoint.server_folder / "locks" / "installed.read")


def find_current_installation(endpoint: Endpoint, usage: RunnerUsage) -> Installation | None:
    record = get_installations_folder(endpoint) / f"{_key(endpoint, usage)}.json"
    try:
        installation = msgspec.json.decode(record.read_bytes(), type=Installation)
        os.utime(record)
    except (FileNotFoundError, msgspec.DecodeError):
        return None
    return installation if get_installed_files(endpoint, installation).is_dir() else None


def _settings(endpoint: Endpoint) -> tuple[str, bool]:
    return endpoint.install_settings.identity, endpoint.sandbox


def _key(endpoint: Endpoint, usage: RunnerUsage) -> str:
    runner = [str(program.resolve()) for program in find_executables(endpoint)]
    return hash_json([_settings(endpoint), usage.script, runner])[:32]


async def ensure_installed(
    endpoint: Endpoint, *, reinstall: bool = False, wait_until_done: bool = False
) -> Installation | None:
    """Return the server's installation, and make it if need be. Return None if its command calls no runner.

    The work is done in a thread with a loop of its own, so that it goes on when its caller has stopped waiting.
    """
    try:
        usage, found = await asyncio.to_thread(_look_up, endpoint)
    except (OSError, ValueError) as error:
        raise UpstreamError(ErrorCause.NO_COMMAND, f"{endpoint.command[0]}: {error}") from None
    if usage is None or (found and not reinstall):
        return found
    attempt = _start(endpoint, usage, found)
    try:
        return await asyncio.wait_for(asyncio.wrap_future(attempt), None if wait_until_done else WAIT_SECONDS)
    except TimeoutError:
        raise UpstreamError(ErrorCause.INSTALLING) from None


def _look_up(endpoint: Endpoint) -> tuple[RunnerUsage | None, Installation | None]:
    if not find_executables(endpoint):
        raise UpstreamError(ErrorCause.NO_COMMAND, endpoint.command[0])
    usage = runners.detect_runner_usage(endpoint)
    return usage, find_current_installation(endpoint, usage) if usage else None


def _start(endpoint: Endpoint, usage: RunnerUsage, replaced: Installation | None) -> Future[Installation]:
    """Start an attempt, or join the one that this process is making."""
    identity = endpoint.server_folder, _key(endpoint, usage)
    attempt: Future[Installation] = Future()
    attempt.set_running_or_notify_cancel()  # So that a caller who leaves does not cancel it.

    def work() -> None:
        try:
            try:
                installation = asyncio.run(_install_once(endpoint, usage, replaced))
            finally:
                with _running_lock:
                    del _running[identity]
        except UpstreamError as failure:
            attempt.set_exception(failure)
        except Exception as error:
            attempt.set_exception(UpstreamError(ErrorCause.NOT_INSTALLED, error))
        else:
            attempt.set_result(installation)

    with _running_lock:
        if identity not in _running:
            _running[identity] = attempt
            threading.Thread(target=work, name="installation", daemon=True).start()
        return _running[identity]


async def _install_once(endpoint: Endpoint, usage: RunnerUsage, replaced: Installation | None) -> Installation:
    endpoint.server_folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(endpoint.server_folder / "locks" / "installed.write") as lock:
        await lock.acquire()
        found = find_current_installation(endpoint, usage)
        if found and found != replaced:
            return found
        folder = get_installations_folder(endpoint) / secrets.token_hex(8)
        try:
            installation = await _install(endpoint, usage, folder)
            file_trees.flush(folder)  # The record must not reach the disk before the files do.
            draft = folder / "record"
            draft.write_bytes(msgspec.json.encode(installation))
            draft.replace(folder.parent / f"{installation.key}.json")
        finally:
            with suppress(OSError):
                _delete_unused(endpoint)
        return installation


async def _install(endpoint: Endpoint, usage: RunnerUsage, folder: Path) -> Installation:
    home = folder / "home"
    files = folder / "files"
    for made in (home, files, files / "tmp"):
        made.mkdir(parents=True)
        sandbox.make_writable(endpoint, made)
    shell = files / "install-only"
    shell.write_text(runners.INSTALL_ONLY_SHELL)
    shell.chmod(0o755)

    error = await _run(endpoint, usage, home, files)
    runner = usage.direct
    if error and ((runner and not runner.is_optional) or runners.FAILED_BUILD_PATTERN.search(error)):
        raise UpstreamError(ErrorCause.NOT_INSTALLED, error)
    if error:  # Or a script's npx would finish the installation from what it had downloaded.
        _keep_only(files, {Path(name) for name in ("uv", runners.PYTHON_FOLDER, "tmp")})

    file_trees.delete(home)
    file_trees.delete(shell)
    _make_links_portable(files, sandbox.CACHE if endpoint.sandbox else files)
    roots = runners.find_installed_roots(files)
    program = None
    if runner and runner.find_program and len(roots) == 1:
        found = runner.find_program(files / roots[0], endpoint.install_settings.command)
        program = found and replace(found, path=f"{roots[0]}/{found.path}")
    if program or (runner and runner.offline_option):
        _keep_only(files, {Path(name) for name in (*roots, runners.PYTHON_FOLDER, "tmp")})
    return Installation(_key(endpoint, usage), _settings(endpoint), folder.name, program, error)


async def _run(endpoint: Endpoint, usage: RunnerUsage, home: Path, files: Path) -> str:
    """Run the command without secrets until its package is there. Return why it failed, or nothing."""
    recipe = endpoint.install_settings
    # A script may insist on a variable before it calls the runner.
    stand_ins = dict.fromkeys(recipe.withheld_variables if usage.script else (), SECRET_PLACEHOLDER)
    public = replace(endpoint, command=recipe.command, env={**recipe.env, **stand_ins})
    seen_home, seen_files = sandbox.get_visible_paths(endpoint, home, files)
    settings = runners.build_cache_variables(seen_files, usage) | runners.INSTALL_VARIABLES
    env = (
        build_environment(public, seen_home) | settings | {"npm_config_script_shell": str(seen_files / "install-only")}
    )
    command = sandbox.wrap_command(public, home, files, public.command) if endpoint.sandbox else public.command
    output = OutputBuffer()
    async with run_child_process(command, env=env, cwd=home, stdin=PIPE, stdout=PIPE, stderr=STDOUT) as process:
        assert process.stdin and process.stdout
        # Only npx can be kept from starting the server. Any other server answers this, and ends with its input.
        process.stdin.write(PING)
        process.stdin.close()
        reading = asyncio.create_task(_read_until_answer(process.stdout, output))
        try:
            if not await _wait(reading, files, may_be_silent=usage.direct is not runners.NPX):
                raise UpstreamError(
                    ErrorCause.NOT_INSTALLED, _last_lines(output, f"stopped after {MAX_INSTALL_SECONDS} s")
                )
            if not reading.done() or reading.result():
                return ""
            status = await asyncio.wait_for(process.wait(), QUIET_SECONDS)
        finally:
            reading.cancel()
    # A server that ends for lack of its secrets has been installed all the same.
    if status == 0 or (
        usage.direct is not runners.NPX and status in range(128) and runners.find_installed_roots(files)
    ):
        return ""
    output.add(b"\n")
    return _last_lines(output, f"exit status {status}")


def _last_lines(output: OutputBuffer, ending: str) -> str:
    lines = [line for line in output.text.splitlines() if not line.startswith(("npm http", "npm info using"))]
    return "\n".join([*lines[-ERROR_LINES:], f"({ending})"])


async def _read_until_answer(stream: asyncio.StreamReader, output: OutputBuffer) -> bool:
    """Return True once the server itself has answered, and False at the end of the output."""
    while chunk := await stream.read(MAX_OUTPUT_BYTES):
        output.add(chunk)
        if b'"jsonrpc"' in chunk and b'"installed"' in chunk and PING.strip() not in chunk:
            return True
    return False


async def _wait(reading: asyncio.Task[bool], files: Path, *, may_be_silent: bool) -> bool:
    """Wait for the command's answer or end, or for a package whose server gives neither. Return False on timeout."""
    deadline = time.monotonic() + MAX_INSTALL_SECONDS
    roots: list[str] = []
    while time.monotonic() < deadline:
        await asyncio.wait([reading], timeout=min(QUIET_SECONDS, deadline - time.monotonic()))
        if reading.done() or (roots and roots == runners.find_installed_roots(files)):
            return True
        roots = runners.find_installed_roots(files) if may_be_silent else []
    return False


def _make_links_portable(files: Path, seen_as: Path) -> None:
    """Make links hold in a copy: relative if they lead to the installation's own files, and absolute otherwise."""
    for name, status in file_trees.walk(files):
        if stat.S_ISLNK(status.st_mode):
            link = files / name
            folder = (seen_as / name).parent
            target = Path(os.path.normpath(folder / link.readlink()))
            link.unlink()
            link.symlink_to(os.path.relpath(target, folder) if target.is_relative_to(seen_as) else target)


def _keep_only(folder: Path, kept: set[Path]) -> None:
    """Delete the downloads and indexes that the runner no longer needs, which are half of what would be copied."""
    for entry in folder.iterdir():
        below = {path.relative_to(entry.name) for path in kept if path.parts[0] == entry.name}
        if not below:
            file_trees.delete(entry)
        elif Path() not in below and file_trees.is_folder(entry):
            _keep_only(entry, below)


def _delete_unused(endpoint: Endpoint) -> None:
    """Delete failed attempts, and installations that were replaced or have not been used for a day."""
    with open_reading_lock(endpoint) as lock:
        if not lock.try_acquire():
            return
        kept = set()
        for record in get_installations_folder(endpoint).glob("*.json"):
            if time.time() - record.stat().st_mtime < KEEP_UNUSED_SECONDS:
                with suppress(msgspec.DecodeError):
                    kept |= {record.name, msgspec.json.decode(record.read_bytes(), type=Installation).name}
        for entry in get_installations_folder(endpoint).iterdir():
            if entry.name not in kept:
                file_trees.delete(entry)
