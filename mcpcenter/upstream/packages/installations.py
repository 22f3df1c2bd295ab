"""Keeps the records and folders of a server's installations.

Each attempt to install has a new folder, which counts only once a record names it. No server ever runs from that
folder: each member gets a copy.
"""

import os
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from audit.file_lock import FileLock
from mcpcenter.policy.tools.definition import hash_json
from mcpcenter.upstream import file_trees
from mcpcenter.upstream.endpoint import Endpoint
from mcpcenter.upstream.packages.installed_programs import Program
from mcpcenter.upstream.packages.runners import RunnerUsage
from mcpcenter.upstream.processes.executable_and_environment import find_executables

KEEP_UNUSED_SECONDS = 24 * 3600


class Installation(msgspec.Struct, frozen=True):
    """Records one finished installation of a server's package."""

    key: str  # The digest of all that it depends on: the settings, and the runner and script on this machine.
    settings: tuple[str, bool]
    name: str  # The name of its folder.
    program: Program | None = None
    error: str = ""  # What a script printed that failed with nothing installed. It may have needed no package.


def get_installations_folder(endpoint: Endpoint) -> Path:
    return endpoint.server_folder / "installed"


def get_installed_files(endpoint: Endpoint, installation: Installation) -> Path:
    """Return the folder that is copied for each member."""
    return get_installations_folder(endpoint) / installation.name / "files"


def get_settings(endpoint: Endpoint) -> tuple[str, bool]:
    """Return the part of a server's own settings that its installation depends on."""
    return endpoint.install_settings.identity, endpoint.sandbox


def compute_key(endpoint: Endpoint, usage: RunnerUsage) -> str:
    """Return the key of the installation that the server needs on this machine."""
    executables = [str(executable.resolve()) for executable in find_executables(endpoint)]
    return hash_json([get_settings(endpoint), usage.script, executables])[:32]


def open_reading_lock(endpoint: Endpoint) -> FileLock:
    """Return the lock that is shared while an installation is copied, and held alone while one is deleted."""
    return FileLock(endpoint.server_folder / "locks" / "installed.read")


def find_current_installation(endpoint: Endpoint, usage: RunnerUsage) -> Installation | None:
    """Return the installation that the server needs, if there is one, and mark it as recently used."""
    record = get_installations_folder(endpoint) / f"{compute_key(endpoint, usage)}.json"
    try:
        installation = _read_record(record)
        os.utime(record)
    except (FileNotFoundError, msgspec.DecodeError):
        return None
    return installation if get_installed_files(endpoint, installation).is_dir() else None


def save_installation(endpoint: Endpoint, installation: Installation) -> None:
    """Write the record of an installation whose files are complete, which makes it the current one."""
    folder = get_installations_folder(endpoint) / installation.name
    file_trees.flush(folder)  # The record must not reach the disk before the files do.
    draft = folder / "record"
    draft.write_bytes(msgspec.json.encode(installation))
    draft.replace(folder.parent / f"{installation.key}.json")


def delete_unused_installations(endpoint: Endpoint) -> None:
    """Delete failed attempts, and installations that were replaced or have not been used for a day."""
    folder = get_installations_folder(endpoint)
    with open_reading_lock(endpoint) as lock:
        if not lock.try_acquire():
            return
        names_in_use = set()
        for record in folder.glob("*.json"):
            if time.time() - record.stat().st_mtime < KEEP_UNUSED_SECONDS:
                with suppress(msgspec.DecodeError):
                    names_in_use |= {record.name, _read_record(record).name}
        for entry in folder.iterdir():
            if entry.name not in names_in_use:
                file_trees.delete(entry)


def _read_record(record: Path) -> Installation:
    return msgspec.json.decode(record.read_bytes(), type=Installation)
