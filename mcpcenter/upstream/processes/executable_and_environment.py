"""Finds a command's executable, and the environment and files that it needs in order to run."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from mcpcenter.upstream.endpoint import Endpoint

# These are what a program needs of its prefix. The rest of `~/.local` or of a project stays out of sight.
PREFIX_PARTS = ("bin", "lib", "lib64", "libexec", "ssl", "pyvenv.cfg")
MAX_EXECUTABLES = 4
MAX_PATH_LENGTH = 1000


def build_environment(endpoint: Endpoint, home: Path) -> dict[str, str]:
    """Return the variables of a server's process. Of the center's own environment, only PATH is passed on."""
    return {"PATH": get_search_path(endpoint), "HOME": str(home), "LANG": "C.UTF-8", **endpoint.env}


def get_search_path(endpoint: Endpoint) -> str:
    """Return the server's own PATH, or else the center's."""
    return endpoint.env.get("PATH") or os.environ.get("PATH", os.defpath)


def find_executables(endpoint: Endpoint) -> list[Path]:
    """Return the command's executable, then the interpreter that it names, and so on. It is empty if none is found."""
    executables: list[Path] = []
    name = endpoint.command[0]
    while len(executables) < MAX_EXECUTABLES:
        path = shutil.which(name, path=get_search_path(endpoint))
        if not path:
            break
        executable = Path(path).absolute()
        executables.append(executable)
        name = _read_interpreter_name(executable)
    return executables


def find_required_paths(endpoint: Endpoint) -> set[Path]:
    """Return the files and folders that the command must be able to read in its sandbox."""
    paths: set[Path] = set()
    for executable in find_executables(endpoint):
        for link in _follow_links(executable):
            paths.update(_list_installation_paths(link))
    # A script or folder that the command names is meant to be read, unless it is as broad as /home.
    for argument in endpoint.command[1:]:
        path = Path(argument.rpartition("=")[2])
        if len(argument) < MAX_PATH_LENGTH and path.is_absolute():
            paths.add(Path(os.path.normpath(path)))
    return {path for path in paths if os.path.exists(path) and len(path.resolve().parts) > 2}  # noqa: PTH110


def _read_interpreter_name(executable: Path) -> str:
    """Return the interpreter that a script's `#!` line names, or an empty string."""
    with executable.open("rb") as file:
        first_line = file.readline(500)
    if not first_line.startswith(b"#!"):
        return ""
    words = os.fsdecode(first_line[2:]).split()
    return next((word for word in words if not word.endswith("/env") and not word.startswith("-")), "")


def _follow_links(path: Path) -> Iterator[Path]:
    """Yield the path, and then each path that it leads to as a symbolic link."""
    yield path
    if path.is_symlink():
        yield from _follow_links(Path(os.path.normpath(path.parent.resolve() / path.readlink())))


def _list_installation_paths(executable: Path) -> list[Path]:
    """Return the paths that were installed together with an executable."""
    if package_folders := [folder for folder in executable.parents if folder.name == "node_modules"]:
        return [package_folders[-1]]
    prefix = executable.parent.parent
    if executable.parent.name == "shims":  # It belongs to pyenv or a similar version manager.
        return [prefix]
    if executable.parent.name == "bin":
        return [prefix / part for part in PREFIX_PARTS]
    return [executable]
