"""Makes and upgrades a member's own copy of a server's installation.

The copy is writable, since some servers keep data beside their code.
"""

import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec

from mcpcenter.upstream import file_trees
from mcpcenter.upstream.packages import runners
from mcpcenter.upstream.packages.installations import Installation

# The size and modification time of each file as it was installed. A file that differs from these is the member's.
FileStamps = dict[str, tuple[int, int]]


@dataclass(frozen=True, slots=True)
class PackageCopy:
    """Locates one copy. Copies get a number once they are complete, and the highest is in use."""

    folder: Path

    @property
    def files(self) -> Path:
        return self.folder / "files"

    @property
    def installation(self) -> Installation | None:
        """Return the installation that was copied, or None if the server's command calls no runner."""
        return msgspec.json.decode((self.folder / "installation.json").read_bytes(), type=Installation | None)

    @property
    def started_marker(self) -> Path:
        """Return the file that exists once a process has started from this copy."""
        return self.folder / "started"


def find_latest_copy(folder: Path) -> PackageCopy | None:
    numbers = [int(entry.name) for entry in folder.glob("*") if entry.name.isdecimal()]
    return PackageCopy(folder / str(max(numbers))) if numbers else None


def create_copy(folder: Path, installation: Installation | None, source: Path | None, uid: int | None) -> PackageCopy:
    """Copy `source`, add the member's files from the last copy, and delete that one. No process may be using it."""
    old = find_latest_copy(folder)
    draft = PackageCopy(folder / "draft")
    if draft.folder.exists():
        file_trees.delete(draft.folder)
    draft.files.mkdir(parents=True)
    stamps: FileStamps = {}
    if source:
        for name, status in file_trees.walk(source):
            file_trees.copy_entry(source / name, draft.files / name, status, uid)
            stamps[ascii(name)] = _get_stamp(status)
    (draft.folder / "stamps.json").write_bytes(msgspec.json.encode(stamps))
    (draft.folder / "installation.json").write_bytes(msgspec.json.encode(installation))
    if old:
        _carry_over_member_files(old, draft, uid)
    if source:
        file_trees.flush(draft.folder)  # After a power cut, a copy that has its number must be whole.
    number = int(old.folder.name) + 1 if old else 1
    new_folder = draft.folder.rename(folder / str(number))
    for entry in folder.iterdir():
        if entry != new_folder and entry.name.isdecimal():
            file_trees.delete(entry)
    return PackageCopy(new_folder)


def _get_stamp(status: os.stat_result) -> tuple[int, int]:
    return status.st_size, status.st_mtime_ns


def _carry_over_member_files(old: PackageCopy, new: PackageCopy, uid: int | None) -> None:
    """Put what the server made or changed beside its code in the same place beside the new code."""
    stamps = msgspec.json.decode((old.folder / "stamps.json").read_bytes(), type=FileStamps)
    old_roots = runners.find_installed_roots(old.files)
    installed_roots = [root for root in old_roots if ascii(root) in stamps]
    successors = {root: root for root in installed_roots}
    new_roots = runners.find_installed_roots(new.files)
    removed = [root for root in installed_roots if root not in new_roots]
    added = [root for root in new_roots if root not in old_roots]
    for root in removed:
        del successors[root]
    if len(removed) == len(added) == 1:  # A runner names these folders after the version, or at random.
        successors[removed[0]] = added[0]

    for root in old_roots:
        successor = successors.get(root)
        for name, status in _list_member_files(old.files, root, stamps):
            source = old.files / root / name
            if successor and _try_copy(source, new.files, Path(successor, name), status, uid):
                continue
            # It has no place beside the new code, so it is kept for an administrator.
            _try_copy(source, old.folder.parent, Path(f"kept-{old.folder.name}", root, name), status, None)


def _list_member_files(files: Path, root: str, stamps: FileStamps) -> Iterator[tuple[str, os.stat_result]]:
    """Yield the entries below `root` that were added or changed since the copy was made."""
    for name, status in file_trees.walk(files / root):
        stamp = stamps.get(ascii(f"{root}/{name}"))
        is_changed = stamp is None or (not stat.S_ISDIR(status.st_mode) and stamp != _get_stamp(status))
        if is_changed and "__pycache__" not in name.split("/"):
            yield name, status


def _try_copy(source: Path, base: Path, name: Path, status: os.stat_result, uid: int | None) -> bool:
    """Copy one entry to `name` below `base`. Return False if a link, or an entry of another kind, is in the way."""
    is_folder = stat.S_ISDIR(status.st_mode)
    target = base / name
    folders = [base / parent for parent in reversed(name.parents)]
    if is_folder:
        folders.append(target)
    for folder in folders:
        if not os.path.lexists(folder):
            file_trees.copy_entry(source.parent, folder, source.parent.lstat(), uid)
        elif not file_trees.is_folder(folder):
            return False
    if is_folder:
        return True
    if file_trees.is_folder(target):
        return False
    target.unlink(missing_ok=True)
    file_trees.copy_entry(source, target, status, uid)
    return True
