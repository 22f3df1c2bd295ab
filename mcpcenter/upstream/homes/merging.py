"""Joining two homes of one member, by renaming alone."""

import os
from pathlib import Path

from mcpcenter.upstream import file_trees

MAX_DEPTH = 100


def find_free_path(path: Path) -> Path:
    """Return this path, or the like with a number if something is there."""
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
    """Files that belong together, such as a database with its journal or a browser's profile, are never mixed."""
    try:
        names = [entry.name for entry in source.iterdir()]
        common = [name for name in names if os.path.lexists(target / name)]
        clashing = tuple(
            name for name in common if not (file_trees.is_folder(source / name) and file_trees.is_folder(target / name))
        )
        if depth > MAX_DEPTH or (clashing and depth):
            return
        for name in names:
            if name.startswith(tuple(f"{stem}{mark}" for stem in clashing for mark in "-.")) or name in clashing:
                continue
            if name in common:
                _move_missing(source / name, target / name, depth + 1)
            else:
                (source / name).rename(target / name)
        if depth and not any(source.iterdir()):
            source.rmdir()
    except PermissionError:
        pass  # The server has locked this folder, so it stays with the leftovers.
