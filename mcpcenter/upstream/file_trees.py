"""Reads, copies and deletes folders that servers have written. It never follows a symbolic link."""

import os
import shutil
import stat
import subprocess
from collections.abc import Iterator
from pathlib import Path

MAX_DELETE_ATTEMPTS = 3


def is_folder(path: Path) -> bool:
    """Return whether this is a folder itself, and not a link to one."""
    return not path.is_symlink() and path.is_dir()


def is_free_of_links(root: Path, path: Path) -> bool:
    """Return whether no part of `path` below `root` is a link."""
    return Path(os.path.realpath(path)) == root.resolve() / path.relative_to(root)


def walk(root: Path) -> Iterator[tuple[str, os.stat_result]]:
    """Yield the relative path and status of each folder, file and link, with folders before what they hold."""
    folders = [""]
    while folders:
        folder = folders.pop()
        with os.scandir(root / folder) as entries:
            children = [(folder + entry.name, entry.stat(follow_symlinks=False)) for entry in entries]
        for name, status in children:
            if stat.S_ISDIR(status.st_mode):
                folders.append(name + "/")
            if stat.S_IFMT(status.st_mode) in (stat.S_IFDIR, stat.S_IFREG, stat.S_IFLNK):
                yield name, status


def copy_entry(source: Path, target: Path, status: os.stat_result, uid: int | None) -> None:
    """Copy one file or link, or make one folder, and give it to the user `uid` unless that is None.

    The target must not exist, and shares nothing with the source.
    """
    if stat.S_ISLNK(status.st_mode):
        target.symlink_to(source.readlink())
    elif stat.S_ISDIR(status.st_mode):
        target.mkdir(mode=status.st_mode & 0o777 | 0o700)
    else:
        shutil.copyfile(source, target, follow_symlinks=False)
        target.chmod(status.st_mode & 0o777)
    os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns), follow_symlinks=False)
    if uid is not None:
        os.chown(target, uid, uid, follow_symlinks=False)


def flush(path: Path) -> None:
    """Wait until all that was written to the file system of this path is on the disk."""
    subprocess.run(["/bin/sync", "-f", path.absolute()], capture_output=True, check=False)


def delete(path: Path) -> None:
    """Delete a file or a whole folder, or raise OSError. Unlike `shutil.rmtree`, `rm` copes with any depth."""
    for _ in range(MAX_DELETE_ATTEMPTS):  # A process that is about to be stopped may still be writing.
        result = subprocess.run(["/bin/rm", "-rf", "--", path], capture_output=True, check=False)
        if not result.returncode:
            return
        if is_folder(path):  # Some programs, such as Go, make their folders read-only.
            subprocess.run(["/bin/chmod", "-R", "u+rwX", path.absolute()], capture_output=True, check=False)
    raise OSError(result.stderr.decode(errors="replace").partition("\n")[0])
