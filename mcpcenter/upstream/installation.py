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

from mcpcenter.policy.definition import digest
from mcpcenter.upstream import runners, sandbox, trees
from mcpcenter.upstream.endpoint import WITHHELD, Endpoint
from mcpcenter.upstream.failure import Cause, Failure
from mcpcenter.upstream.locks import FileLock
from mcpcenter.upstream.output import KEPT_BYTES, Output
from mcpcenter.upstream.process import tethered
from mcpcenter.upstream.runners import Program, Usage
from mcpcenter.upstream.runtimes import environment, programs

WAIT_SECONDS = 60  # After this a caller is told that the installation goes on.
MAX_SECONDS = 1800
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


def folder_of(endpoint: Endpoint) -> Path:
    return endpoint.home / "installed"


def files_of(endpoint: Endpoint, installation: Installation) -> Path:
    return folder_of(endpoint) / installation.name / "files"


def reading_lock(endpoint: Endpoint) -> FileLock:
    """Return the lock that is shared while an installation is copied, and held alone while one is deleted."""
    return FileLock(endpoint.home / "locks" / "installed.read")


def current(endpoint: Endpoint, usage: Usage) -> Installation | None:
    record = folder_of(endpoint) / f"{_key(endpoint, usage)}.json"
    try:
        installation = msgspec.json.decode(record.read_bytes(), type=Installation)
        os.utime(record)
    except (FileNotFoundError, msgspec.DecodeError):
        return None
    return installation if files_of(endpoint, installation).is_dir() else None


def _settings(endpoint: Endpoint) -> tuple[str, bool]:
    return endpoint.recipe.identity, endpoint.sandbox


def _key(endpoint: Endpoint, usage: Usage) -> str:
    runner = [str(program.resolve()) for program in programs(endpoint)]
    return digest([_settings(endpoint), usage.script, runner])[:32]


async def ensure(endpoint: Endpoint, *, anew: bool = False, to_the_end: bool = False) -> Installation | None:
    """Return the server's installation, and make it if need be. Return None if its command calls no runner.

    The work is done in a thread with a loop of its own, so that it goes on when its caller has stopped waiting.
    """
    try:
        usage, found = await asyncio.to_thread(_look_up, endpoint)
    except (OSError, ValueError) as error:
        raise Failure(Cause.NO_COMMAND, f"{endpoint.command[0]}: {error}") from None
    if usage is None or (found and not anew):
        return found
    attempt = _start(endpoint, usage, found)
    try:
        return await asyncio.wait_for(asyncio.wrap_future(attempt), None if to_the_end else WAIT_SECONDS)
    except TimeoutError:
        raise Failure(Cause.INSTALLING) from None


def _look_up(endpoint: Endpoint) -> tuple[Usage | None, Installation | None]:
    if not programs(endpoint):
        raise Failure(Cause.NO_COMMAND, endpoint.command[0])
    usage = runners.usage_of(endpoint)
    return usage, current(endpoint, usage) if usage else None


def _start(endpoint: Endpoint, usage: Usage, replaced: Installation | None) -> Future[Installation]:
    """Start an attempt, or join the one that this process is making."""
    identity = endpoint.home, _key(endpoint, usage)
    attempt: Future[Installation] = Future()
    attempt.set_running_or_notify_cancel()  # So that a caller who leaves does not cancel it.

    def work() -> None:
        try:
            try:
                installation = asyncio.run(_install_once(endpoint, usage, replaced))
            finally:
                with _running_lock:
                    del _running[identity]
        except Failure as failure:
            attempt.set_exception(failure)
        except Exception as error:
            attempt.set_exception(Failure(Cause.NOT_INSTALLED, error))
        else:
            attempt.set_result(installation)

    with _running_lock:
        if identity not in _running:
            _running[identity] = attempt
            threading.Thread(target=work, name="installation", daemon=True).start()
        return _running[identity]


async def _install_once(endpoint: Endpoint, usage: Usage, replaced: Installation | None) -> Installation:
    endpoint.home.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(endpoint.home / "locks" / "installed.write") as lock:
        await lock.acquire()
        found = current(endpoint, usage)
        if found and found != replaced:
            return found
        folder = folder_of(endpoint) / secrets.token_hex(8)
        try:
            installation = await _install(endpoint, usage, folder)
            trees.flush(folder)  # The record must not reach the disk before the files do.
            draft = folder / "record"
            draft.write_bytes(msgspec.json.encode(installation))
            draft.replace(folder.parent / f"{installation.key}.json")
        finally:
            with suppress(OSError):
                _delete_unused(endpoint)
        return installation


async def _install(endpoint: Endpoint, usage: Usage, folder: Path) -> Installation:
    home = folder / "home"
    files = folder / "files"
    for made in (home, files, files / "tmp"):
        made.mkdir(parents=True)
        sandbox.hand_over(endpoint, made)
    shell = files / "install-only"
    shell.write_text(runners.INSTALL_ONLY_SHELL)
    shell.chmod(0o755)

    error = await _run(endpoint, usage, home, files)
    runner = usage.direct
    if error and ((runner and not runner.is_optional) or runners.FAILED_BUILD.search(error)):
        raise Failure(Cause.NOT_INSTALLED, error)
    if error:  # Or a script's npx would finish the installation from what it had downloaded.
        _keep_only(files, {Path(name) for name in ("uv", runners.PYTHONS, "tmp")})

    trees.delete(home)
    trees.delete(shell)
    _make_links_portable(files, sandbox.CACHE if endpoint.sandbox else files)
    roots = runners.finished_roots(files)
    program = None
    if runner and runner.find_program and len(roots) == 1:
        found = runner.find_program(files / roots[0], endpoint.recipe.command)
        program = found and replace(found, path=f"{roots[0]}/{found.path}")
    if program or (runner and runner.offline_option):
        _keep_only(files, {Path(name) for name in (*roots, runners.PYTHONS, "tmp")})
    return Installation(_key(endpoint, usage), _settings(endpoint), folder.name, program, error)


async def _run(endpoint: Endpoint, usage: Usage, home: Path, files: Path) -> str:
    """Run the command without secrets until its package is there. Return why it failed, or nothing."""
    recipe = endpoint.recipe
    # A script may insist on a variable before it calls the runner.
    stand_ins = dict.fromkeys(recipe.withheld if usage.script else (), WITHHELD)
    public = replace(endpoint, command=recipe.command, env={**recipe.env, **stand_ins})
    seen_home, seen_files = sandbox.as_seen(endpoint, home, files)
    settings = runners.cache_settings(seen_files, usage) | runners.INSTALLING
    env = environment(public, seen_home) | settings | {"npm_config_script_shell": str(seen_files / "install-only")}
    command = sandbox.confined(public, home, files, public.command) if endpoint.sandbox else public.command
    output = Output()
    async with tethered(command, env=env, cwd=home, stdin=PIPE, stdout=PIPE, stderr=STDOUT) as process:
        assert process.stdin and process.stdout
        # Only npx can be kept from starting the server. Any other server answers this, and ends with its input.
        process.stdin.write(PING)
        process.stdin.close()
        reading = asyncio.create_task(_read_until_answer(process.stdout, output))
        try:
            if not await _wait(reading, files, may_be_silent=usage.direct is not runners.NPX):
                raise Failure(Cause.NOT_INSTALLED, _last_lines(output, f"stopped after {MAX_SECONDS} s"))
            if not reading.done() or reading.result():
                return ""
            status = await asyncio.wait_for(process.wait(), QUIET_SECONDS)
        finally:
            reading.cancel()
    # A server that ends for lack of its secrets has been installed all the same.
    if status == 0 or (usage.direct is not runners.NPX and status in range(128) and runners.finished_roots(files)):
        return ""
    output.add(b"\n")
    return _last_lines(output, f"exit status {status}")


def _last_lines(output: Output, ending: str) -> str:
    lines = [line for line in output.text.splitlines() if not line.startswith(("npm http", "npm info using"))]
    return "\n".join([*lines[-ERROR_LINES:], f"({ending})"])


async def _read_until_answer(stream: asyncio.StreamReader, output: Output) -> bool:
    """Return True once the server itself has answered, and False at the end of the output."""
    while chunk := await stream.read(KEPT_BYTES):
        output.add(chunk)
        if b'"jsonrpc"' in chunk and b'"installed"' in chunk and PING.strip() not in chunk:
            return True
    return False


async def _wait(reading: asyncio.Task[bool], files: Path, *, may_be_silent: bool) -> bool:
    """Wait for the command's answer or end, or for a package whose server gives neither. Return False on timeout."""
    deadline = time.monotonic() + MAX_SECONDS
    roots: list[str] = []
    while time.monotonic() < deadline:
        await asyncio.wait([reading], timeout=min(QUIET_SECONDS, deadline - time.monotonic()))
        if reading.done() or (roots and roots == runners.finished_roots(files)):
            return True
        roots = runners.finished_roots(files) if may_be_silent else []
    return False


def _make_links_portable(files: Path, seen_as: Path) -> None:
    """Make links hold in a copy: relative if they lead to the installation's own files, and absolute otherwise."""
    for name, status in trees.walk(files):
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
            trees.delete(entry)
        elif Path() not in below and trees.is_folder(entry):
            _keep_only(entry, below)


def _delete_unused(endpoint: Endpoint) -> None:
    """Delete failed attempts, and installations that were replaced or have not been used for a day."""
    with reading_lock(endpoint) as lock:
        if not lock.try_acquire():
            return
        kept = set()
        for record in folder_of(endpoint).glob("*.json"):
            if time.time() - record.stat().st_mtime < KEEP_UNUSED_SECONDS:
                with suppress(msgspec.DecodeError):
                    kept |= {record.name, msgspec.json.decode(record.read_bytes(), type=Installation).name}
        for entry in folder_of(endpoint).iterdir():
            if entry.name not in kept:
                trees.delete(entry)
