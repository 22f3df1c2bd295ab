"""Prepares the places where one process may write: its member's home and copy of the package."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeVar

from audit.file_lock import FileLock
from mcpcenter.upstream import file_trees
from mcpcenter.upstream.endpoint import DISCOVERY_HOME, SHARED_HOME, Endpoint
from mcpcenter.upstream.errors import ErrorCause, UpstreamError
from mcpcenter.upstream.homes.one_call_at_a_time import TurnLock
from mcpcenter.upstream.homes.package_copies import PackageCopy, create_copy, find_latest_copy
from mcpcenter.upstream.packages import installations
from mcpcenter.upstream.packages.runners import RunnerUsage, detect_runner_usage
from mcpcenter.upstream.processes import sandbox

T = TypeVar("T")
OLD_PROCESS_WAIT_SECONDS = 30


class HomePaths(NamedTuple):
    """Holds all the folders that belong to one home."""

    home: Path
    copies: Path
    locks: Path


@dataclass(frozen=True, slots=True)
class Workspace:
    """Holds the folders and locks of one running process of a server."""

    home: Path
    package_copy: PackageCopy
    runner_usage: RunnerUsage | None
    process_number: int  # It counts from 1, among the running processes that have this home.
    turn_lock: TurnLock
    setup_lock: FileLock

    def mark_started(self) -> None:
        """Let the member's other processes start, now that this one has done what it does only the first time."""
        with suppress(OSError):
            self.package_copy.started_marker.touch()
        self.setup_lock.release()


def list_home_paths(server_folder: Path, name: str) -> HomePaths:
    return HomePaths(server_folder / name, server_folder / "copies" / name, server_folder / "locks" / name)


@asynccontextmanager
async def open_workspace(endpoint: Endpoint) -> AsyncIterator[Workspace]:
    """Prepare the folders for one process, and keep its copy of the package from being replaced while it runs."""
    endpoint.server_folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    async with AsyncExitStack() as stack:
        paths = list_home_paths(endpoint.server_folder, endpoint.home_name)
        if endpoint.home_name == DISCOVERY_HOME and endpoint.has_member_credentials:
            # It runs with one member's credential today and with another's tomorrow, so it keeps nothing.
            paths = list_home_paths(endpoint.server_folder, f"{DISCOVERY_HOME}-{secrets.token_hex(8)}")
            for path in paths:
                stack.push_async_callback(_run_to_completion, file_trees.delete, path)
        # On a shared server, discovery needs the files that the server needs. It still has its own copy.
        home_paths = list_home_paths(endpoint.server_folder, SHARED_HOME) if endpoint.shared else paths
        home_paths.home.mkdir(parents=True, exist_ok=True)
        sandbox.make_writable(endpoint, home_paths.home)

        setup_lock = stack.enter_context(FileLock(paths.locks / "setup"))
        await setup_lock.acquire()
        usage = await asyncio.to_thread(detect_runner_usage, endpoint)
        use_lock = stack.enter_context(FileLock(paths.locks / "use"))
        package_copy = await _ensure_current_copy(endpoint, usage, paths.copies, use_lock)
        sandbox.make_writable(endpoint, package_copy.files)
        if package_copy.started_marker.exists():
            setup_lock.release()

        number = 1
        while not stack.enter_context(FileLock(home_paths.locks / f"process-{number}")).try_acquire():
            number += 1
        turn = stack.enter_context(FileLock(home_paths.locks / "turn"))
        queue = stack.enter_context(FileLock(home_paths.locks / "queue"))
        yield Workspace(home_paths.home, package_copy, usage, number, TurnLock(turn, queue), setup_lock)


async def _ensure_current_copy(
    endpoint: Endpoint, usage: RunnerUsage | None, folder: Path, use_lock: FileLock
) -> PackageCopy:
    """Return the member's copy, made anew if it is of another installation, with `use_lock` held as shared."""
    copy = find_latest_copy(folder)
    current = await asyncio.to_thread(installations.find_current_installation, endpoint, usage) if usage else None
    is_outdated = copy is None or (usage is not None and copy.installation != current)
    if is_outdated and not use_lock.try_acquire():
        if copy and copy.installation and current and copy.installation.settings == current.settings:
            is_outdated = False  # The same command was installed anew. That waits until no process is running.
        else:
            try:
                await asyncio.wait_for(use_lock.acquire(), OLD_PROCESS_WAIT_SECONDS)
            except TimeoutError:
                raise UpstreamError(ErrorCause.OLD_PROCESS) from None
    if copy is None or is_outdated:
        with installations.open_reading_lock(endpoint) as reading_lock:
            await reading_lock.acquire(shared=True)
            copy = await _run_to_completion(_copy_current_installation, endpoint, usage, folder)
    await use_lock.acquire(shared=True)
    return copy


def _copy_current_installation(endpoint: Endpoint, usage: RunnerUsage | None, folder: Path) -> PackageCopy:
    uid = sandbox.get_file_owner(endpoint)
    if usage is None:
        return create_copy(folder, None, None, uid)
    installation = installations.find_current_installation(endpoint, usage)
    if installation is None:
        raise UpstreamError(ErrorCause.INSTALLING)
    return create_copy(folder, installation, installations.get_installed_files(endpoint, installation), uid)


async def _run_to_completion(work: Callable[..., T], *arguments: object) -> T:
    """Run `work` in a thread, and wait for it even when cancelled, so that its locks are held while it runs."""
    running = asyncio.ensure_future(asyncio.to_thread(work, *arguments))
    try:
        return await asyncio.shield(running)
    finally:
        await asyncio.wait([running])
