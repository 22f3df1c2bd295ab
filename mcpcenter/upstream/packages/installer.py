"""Installs a server's package once, however many callers and processes need it at the same time."""

import asyncio
import os
import secrets
import stat
import threading
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from audit.file_lock import FileLock
from mcpcenter.upstream import file_trees
from mcpcenter.upstream.endpoint import Endpoint
from mcpcenter.upstream.errors import ErrorCause, UpstreamError
from mcpcenter.upstream.packages import installations, runners
from mcpcenter.upstream.packages.install_command import run_install_command
from mcpcenter.upstream.packages.installations import Installation
from mcpcenter.upstream.packages.installed_programs import Program
from mcpcenter.upstream.packages.runners import Runner, RunnerUsage
from mcpcenter.upstream.processes import sandbox
from mcpcenter.upstream.processes.executable_and_environment import find_executables

WAIT_SECONDS = 60  # After this a caller is told that the installation goes on.

# These are this process's running attempts, by the server's folder and the installation's key.
_attempts: dict[tuple[Path, str], Future[Installation]] = {}
_attempts_lock = threading.Lock()


async def ensure_installed(
    endpoint: Endpoint, *, reinstall: bool = False, wait_until_done: bool = False
) -> Installation | None:
    """Return the server's installation, and make it if need be. Return None if its command calls no runner.

    The work is done in a thread with a loop of its own, so that it goes on when its caller has stopped waiting.
    """
    try:
        usage, current = await asyncio.to_thread(_find_usage_and_installation, endpoint)
    except (OSError, ValueError) as error:
        raise UpstreamError(ErrorCause.NO_COMMAND, f"{endpoint.command[0]}: {error}") from None
    if usage is None or (current and not reinstall):
        return current
    attempt = _start_or_join_attempt(endpoint, usage, replaced=current)
    try:
        return await asyncio.wait_for(asyncio.wrap_future(attempt), None if wait_until_done else WAIT_SECONDS)
    except TimeoutError:
        raise UpstreamError(ErrorCause.INSTALLING) from None


def _find_usage_and_installation(endpoint: Endpoint) -> tuple[RunnerUsage | None, Installation | None]:
    if not find_executables(endpoint):
        raise UpstreamError(ErrorCause.NO_COMMAND, endpoint.command[0])
    usage = runners.detect_runner_usage(endpoint)
    if usage is None:
        return None, None
    return usage, installations.find_current_installation(endpoint, usage)


def _start_or_join_attempt(
    endpoint: Endpoint, usage: RunnerUsage, replaced: Installation | None
) -> Future[Installation]:
    attempt_key = endpoint.server_folder, installations.compute_key(endpoint, usage)
    attempt: Future[Installation] = Future()
    attempt.set_running_or_notify_cancel()  # So that a caller who leaves does not cancel it.

    def run_attempt() -> None:
        try:
            try:
                installation = asyncio.run(_install_under_lock(endpoint, usage, replaced))
            finally:
                with _attempts_lock:
                    del _attempts[attempt_key]
        except UpstreamError as error:
            attempt.set_exception(error)
        except Exception as error:
            attempt.set_exception(UpstreamError(ErrorCause.NOT_INSTALLED, error))
        else:
            attempt.set_result(installation)

    with _attempts_lock:
        if attempt_key not in _attempts:
            _attempts[attempt_key] = attempt
            threading.Thread(target=run_attempt, name="installation", daemon=True).start()
        return _attempts[attempt_key]


async def _install_under_lock(endpoint: Endpoint, usage: RunnerUsage, replaced: Installation | None) -> Installation:
    """Install the package in place of `replaced`, unless another process has done so while this one waited."""
    endpoint.server_folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(endpoint.server_folder / "locks" / "installed.write") as lock:
        await lock.acquire()
        current = installations.find_current_installation(endpoint, usage)
        if current and current != replaced:
            return current
        folder = installations.get_installations_folder(endpoint) / secrets.token_hex(8)
        try:
            installation = await _install_into(folder, endpoint, usage)
            installations.save_installation(endpoint, installation)
        finally:
            with suppress(OSError):
                installations.delete_unused_installations(endpoint)
        return installation


async def _install_into(folder: Path, endpoint: Endpoint, usage: RunnerUsage) -> Installation:
    """Install the package into a new folder, and prepare its files for being copied."""
    home = folder / "home"
    files = folder / "files"
    for path in (home, files, files / "tmp"):
        path.mkdir(parents=True)
        sandbox.make_writable(endpoint, path)

    error = await run_install_command(endpoint, usage, home, files)
    runner = usage.direct_runner
    if error:
        must_install = runner is not None and not runner.may_install_nothing
        if must_install or runners.FAILED_BUILD_PATTERN.search(error):
            raise UpstreamError(ErrorCause.NOT_INSTALLED, error)
        # Or a script's npx would finish the installation from what it had downloaded.
        _keep_only(files, {Path(name) for name in ("uv", runners.PYTHON_FOLDER, "tmp")})

    file_trees.delete(home)
    _make_links_portable(files, sandbox.SANDBOX_CACHE if endpoint.sandbox else files)
    roots = runners.find_installed_roots(files)
    program = _find_program(endpoint, runner, files, roots) if runner else None
    if program or (runner and runner.offline_option):
        # The runner's downloads and indexes are no longer needed, and are half of what would be copied.
        _keep_only(files, {Path(name) for name in (*roots, runners.PYTHON_FOLDER, "tmp")})
    key = installations.compute_key(endpoint, usage)
    return Installation(key, installations.get_settings(endpoint), folder.name, program, error)


def _find_program(endpoint: Endpoint, runner: Runner, files: Path, roots: list[str]) -> Program | None:
    """Return the program that can be started without the runner, with its path relative to `files`."""
    if runner.find_program is None or len(roots) != 1:
        return None
    [root] = roots
    program = runner.find_program(files / root, endpoint.install_settings.command)
    return replace(program, path=f"{root}/{program.path}") if program else None


def _make_links_portable(files: Path, visible_files: Path) -> None:
    """Make links work in a copy: relative if they lead to the installation's own files, and absolute otherwise.

    `visible_files` is the path at which the process that made the links saw `files`.
    """
    for name, status in file_trees.walk(files):
        if stat.S_ISLNK(status.st_mode):
            link = files / name
            folder = (visible_files / name).parent
            target = Path(os.path.normpath(folder / link.readlink()))
            link.unlink()
            link.symlink_to(os.path.relpath(target, folder) if target.is_relative_to(visible_files) else target)


def _keep_only(folder: Path, kept_paths: set[Path]) -> None:
    """Delete all in a folder but these relative paths."""
    for entry in folder.iterdir():
        kept_below = {path.relative_to(entry.name) for path in kept_paths if path.parts[0] == entry.name}
        if not kept_below:
            file_trees.delete(entry)
        elif Path() not in kept_below and file_trees.is_folder(entry):
            _keep_only(entry, kept_below)
