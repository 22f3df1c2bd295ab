"""The places where one process may write: its member's home, and its member's copy of the package."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import TypeVar

from mcpcenter.upstream import file_trees
from mcpcenter.upstream.endpoint import DISCOVERY_HOME, SHARED_HOME, Endpoint
from mcpcenter.upstream.errors import ErrorCause, UpstreamError
from mcpcenter.upstream.homes import package_copies
from mcpcenter.upstream.homes.package_copies import PackageCopy
from mcpcenter.upstream.homes.turns import TurnLock
from mcpcenter.upstream.locks import FileLock
from mcpcenter.upstream.packages import installer, runners
from mcpcenter.upstream.packages.runners import RunnerUsage
from mcpcenter.upstream.processes import sandbox

T = TypeVar("T")
OLD_PROCESS_SECONDS = 30


@dataclass(frozen=True, slots=True)
class Workspace:
    home: Path
    copy: PackageCopy
    usage: RunnerUsage | None
    number: int  # Among the running processes that have this home, from 1.
    turns: TurnLock
    setup_lock: FileLock

    def note_started(self) -> None:
        """Let the member's other processes start, now that this one has done what it does only the first time."""
        with suppress(OSError):
            self.copy.started_mark.touch()
        self.setup_lock.release()


def list_home_paths(server_folder: Path, name: str) -> list[Path]:
    """Return all that belongs to one home."""
    return [server_folder / name, server_folder / "copies" / name, server_folder / "locks" / name]


@asynccontextmanager
async def open_workspace(endpoint: Endpoint) -> AsyncIterator[Workspace]:
    """Prepare the places for one process, and keep its copy of the package from being replaced while it runs."""
    endpoint.server_folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    async with AsyncExitStack() as stack:
        name = endpoint.home_name
        if name == DISCOVERY_HOME and endpoint.has_member_credentials:
            # It runs with one member's credential today and with another's tomorrow, so it keeps nothing.
            name = f"{DISCOVERY_HOME}-{secrets.token_hex(8)}"
            for path in list_home_paths(endpoint.server_folder, name):
                stack.push_async_callback(_to_the_end, file_trees.delete, path)
        home, own_copies, locks = list_home_paths(endpoint.server_folder, name)
        home_locks = locks
        if endpoint.shared:  # Discovery then needs the files that the server needs.
            home, _, home_locks = list_home_paths(endpoint.server_folder, SHARED_HOME)
        home.mkdir(parents=True, exist_ok=True)
        sandbox.make_writable(endpoint, home)

        setup_lock = stack.enter_context(FileLock(locks / "setup"))
        await setup_lock.acquire()
        usage = await asyncio.to_thread(runners.detect_runner_usage, endpoint)
        copy = await _current_copy(endpoint, usage, own_copies, stack.enter_context(FileLock(locks / "use")))
        sandbox.make_writable(endpoint, copy.files)
        if copy.started_mark.exists():
            setup_lock.release()

        number = next(n for n in count(1) if stack.enter_context(FileLock(home_locks / f"process-{n}")).try_acquire())
        turn, queue = (stack.enter_context(FileLock(home_locks / lock)) for lock in ("turn", "queue"))
        yield Workspace(home, copy, usage, number, TurnLock(turn, queue), setup_lock)


async def _current_copy(endpoint: Endpoint, usage: RunnerUsage | None, folder: Path, use_lock: FileLock) -> PackageCopy:
    """Return the member's copy, made anew if it is of another installation, with `use_lock` held as shared."""
    copy = package_copies.find_latest_copy(folder)
    wanted = await asyncio.to_thread(installer.find_current_installation, endpoint, usage) if usage else None
    is_outdated = copy is None or (usage is not None and copy.installation != wanted)
    if is_outdated and not use_lock.try_acquire():
        if copy and copy.installation and wanted and copy.installation.settings == wanted.settings:
            is_outdated = False  # The same command was installed anew. That waits until no process is running.
        else:
            try:
                await asyncio.wait_for(use_lock.acquire(), OLD_PROCESS_SECONDS)
            except TimeoutError:
                raise UpstreamError(ErrorCause.OLD_PROCESS) from None
    if copy is None or is_outdated:
        with installer.open_reading_lock(endpoint) as reading_lock:
            await reading_lock.acquire(shared=True)
            copy = await _to_the_end(_make_copy, endpoint, usage, folder)
    await use_lock.acquire(shared=True)
    return copy


def _make_copy(endpoint: Endpoint, usage: RunnerUsage | None, folder: Path) -> PackageCopy:
    wanted = installer.find_current_installation(endpoint, usage) if usage else None
    if usage and not wanted:
        raise UpstreamError(ErrorCause.INSTALLING)
    source = installer.get_installed_files(endpoint, wanted) if wanted else None
    return package_copies.create_copy(folder, wanted, source, sandbox.get_file_owner(endpoint))


async def _to_the_end(work: Callable[..., T], *arguments: object) -> T:
    """Run in a thread, and wait for it even when cancelled, so that its locks are held for as long as it runs."""
    running = asyncio.ensure_future(asyncio.to_thread(work, *arguments))
    try:
        return await asyncio.shield(running)
    finally:
        await asyncio.wait([running])
