"""Merges two homes of one member. It only renames, so no file is lost or overwritten."""

import os
from pathlib import Path

from mcpcenter.upstream import file_trees

MAX_DEPTH = 100


def find_free_path(path: Path) -> Path:
    """Return this path if nothing is there, and otherwise the first free one with a number appended."""
    candidate = path
    number = 1
    while os.path.lexists(candidate):
        number += 1
        candidate = path.with_name(f"{path.name}-{number}")
    return candidate


def merge_homes(older: Path, home: Path, leftovers: str) -> None:
    """Move all of `older` into `home`. What clashes with a file there goes to a folder of `home` named `leftovers`."""
    if not os.path.lexists(home):
        older.rename(home)
        return
    _move_missing(older, home, depth=0)
    if any(older.iterdir()):
        older.rename(find_free_path(home / leftovers))
    else:
        older.rmdir()


def _move_missing(source: Path, target: Path, depth: int) -> None:
    """Move into `target` what it lacks, without mixing files that belong together.

    So a subfolder with any clash, such as a browser's profile, stays whole. At the top, a file that clashes keeps those
    that are named after it, such as a database's journal.
    """
    try:
        names = [entry.name for entry in source.iterdir()]
        common = [name for name in names if os.path.lexists(target / name)]
        clashing = [name for name in common if not _are_folders(source / name, target / name)]
        if depth > MAX_DEPTH or (clashing and depth):
            return
        companion_prefixes = tuple(name + separator for name in clashing for separator in "-.")
        for name in names:
            if name in clashing or name.startswith(companion_prefixes):
                continue
            if name in common:
                _move_missing(source / name, target / name, depth + 1)
            else:
                (source / name).rename(target / name)
        if depth and not any(source.iterdir()):
            source.rmdir()
    except PermissionError:
        pass  # The server has locked this folder, so it stays with the leftovers.


def _are_folders(*paths: Path) -> bool:
    return all(map(file_trees.is_folder, paths))
