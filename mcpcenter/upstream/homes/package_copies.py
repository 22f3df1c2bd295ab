"""A member's own copy of a server's installation. It is writable, since some servers keep data beside their code."""

import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec

from mcpcenter.upstream import file_trees
from mcpcenter.upstream.packages import runners
from mcpcenter.upstream.packages.installer import Installation

Stamps = dict[str, tuple[int, int]]
"""The size and time of each file as it was installed. A file that differs from these is the member's."""


@dataclass(frozen=True, slots=True)
class PackageCopy:
    """Copies are numbered, and the highest is in use. Each gets its number only when it is complete."""

    folder: Path

    @property
    def files(self) -> Path:
        return self.folder / "files"

    @property
    def installation(self) -> Installation | None:
        return msgspec.json.decode((self.folder / "installation.json").read_bytes(), type=Installation | None)

    @property
    def started_mark(self) -> Path:
        """The file that says that a process has started from this copy."""
        return self.folder / "started"


def find_latest_copy(folder: Path) -> PackageCopy | None:
    numbers = [int(entry.name) for entry in folder.glob("*") if entry.name.isdecimal()]
    return PackageCopy(folder / str(max(numbers))) if numbers else None


def create_copy(folder: Path, installation: Installation | None, source: Path | None, owner: int | None) -> PackageCopy:
    """Make a new copy with the member's files from the last one, and delete that. No process may be using it."""
    old = find_latest_copy(folder)
    draft = PackageCopy(folder / "draft")
    if draft.folder.exists():
        file_trees.delete(draft.folder)
    draft.files.mkdir(parents=True)
    stamps: Stamps = {}
    for name, status in file_trees.walk(source) if source else ():
        assert source
        file_trees.copy_entry(source / name, draft.files / name, status, owner)
        stamps[ascii(name)] = _stamp(status)
    (draft.folder / "stamps.json").write_bytes(msgspec.json.encode(stamps))
    (draft.folder / "installation.json").write_bytes(msgspec.json.encode(installation))
    if old:
        _carry_over(old, draft, owner)
    if source:
        file_trees.flush(draft.folder)  # After a power cut, a copy that has its number must be whole.
    made = draft.folder.rename(folder / str(int(old.folder.name) + 1 if old else 1))
    for entry in folder.iterdir():
        if entry != made and entry.name.isdecimal():
            file_trees.delete(entry)
    return PackageCopy(made)


def _stamp(status: os.stat_result) -> tuple[int, int]:
    return status.st_size, status.st_mtime_ns


def _carry_over(old: PackageCopy, new: PackageCopy, owner: int | None) -> None:
    """Put what the server made or changed beside its code in the same place beside the new code."""
    stamps = msgspec.json.decode((old.folder / "stamps.json").read_bytes(), type=Stamps)
    old_roots = runners.find_installed_roots(old.files)
    new_roots = runners.find_installed_roots(new.files)
    # A runner names these folders after the version, or at random.
    gone = [root for root in old_roots if root not in new_roots and ascii(root) in stamps]
    added = [root for root in new_roots if root not in old_roots]
    successors = {gone[0]: added[0]} if len(gone) == len(added) == 1 else {}
    for root in old_roots:
        successor = successors.get(root, root if root in new_roots and ascii(root) in stamps else None)
        for name, status in _own_files(old.files, root, stamps):
            source = old.files / root / name
            if not (successor and _put(source, new.files, Path(successor, name), status, owner)):
                # It has no place beside the new code, so it is kept for an administrator.
                _put(source, old.folder.parent, Path(f"kept-{old.folder.name}", root, name), status, None)


def _own_files(files: Path, root: str, stamps: Stamps) -> Iterator[tuple[str, os.stat_result]]:
    for name, status in file_trees.walk(files / root):
        installed = stamps.get(ascii(f"{root}/{name}"))
        is_own = installed is None or (not stat.S_ISDIR(status.st_mode) and installed != _stamp(status))
        if is_own and "__pycache__" not in name.split("/"):
            yield name, status


def _put(source: Path, base: Path, name: Path, status: os.stat_result, owner: int | None) -> bool:
    """Copy one entry to `name` below `base`. Return False if a link, or an entry of another kind, is in the way."""
    is_folder = stat.S_ISDIR(status.st_mode)
    for folder in (base / step for step in [*reversed(name.parents), *[name] * is_folder]):
        if not os.path.lexists(folder):
            file_trees.copy_entry(source.parent, folder, source.parent.lstat(), owner)
        elif not file_trees.is_folder(folder):
            return False
    if is_folder:
        return True
    if file_trees.is_folder(base / name):
        return False
    (base / name).unlink(missing_ok=True)
    file_trees.copy_entry(source, base / name, status, owner)
    return True
