"""Finds the client's private folder, and writes files safely."""

import os
import sys
import tempfile
from pathlib import Path

from mcpcenter.hosts.config_format import format_path


def expand_path(path: str) -> Path:
    """Return a path with its environment variables and `~` replaced."""
    return Path(os.path.expandvars(path)).expanduser()


def get_system() -> str:
    """Return "darwin" or "win32" on those systems, and "linux" on any other."""
    return sys.platform if sys.platform in ("darwin", "win32") else "linux"


def get_client_folder() -> Path:
    return expand_path(format_path("APP/mcpcenter-client", get_system()))


def get_installed_client() -> Path:
    """Return the copy of this program that hosts start."""
    return get_client_folder() / "mcpcenter.pyz"


def install_client() -> None:
    """Copy this program to where hosts start it, so that the download can be deleted."""
    write_private_file(get_installed_client(), Path(sys.argv[0]).read_bytes())


def write_private_file(path: Path, content: bytes) -> None:
    """Replace a file atomically with one that only its owner can read. For a symlink, replace the file it leads to."""
    path = path.resolve()
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=path.name, delete=False) as draft:
        try:
            draft.write(content)
            draft.flush()
            os.fsync(draft.fileno())
            draft.close()
            Path(draft.name).replace(path)
        finally:
            Path(draft.name).unlink(missing_ok=True)
