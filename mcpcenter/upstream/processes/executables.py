"""Finding a command's program, and the files that it needs in order to run."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from mcpcenter.upstream.endpoint import Endpoint

# What a program needs of its prefix. The rest of `~/.local` or of a project stays out of sight.
PREFIX_PARTS = ("bin", "lib", "lib64", "libexec", "ssl", "pyvenv.cfg")


def build_environment(endpoint: Endpoint, home: Path) -> dict[str, str]:
    """Of the center's own environment, only PATH is passed on."""
    return {"PATH": get_search_path(endpoint), "HOME": str(home), "LANG": "C.UTF-8", **endpoint.env}


def get_search_path(endpoint: Endpoint) -> str:
    return endpoint.env.get("PATH") or os.environ.get("PATH", os.defpath)


def find_executables(endpoint: Endpoint) -> list[Path]:
    """The command's program, then the interpreter that its first line names, and so on. Empty if not found."""
    found: list[Path] = []
    name = endpoint.command[0]
    while (path := shutil.which(name, path=get_search_path(endpoint))) and len(found) < 4:
        found.append(Path(path).absolute())
        with found[-1].open("rb") as program:
            first_line = program.readline(500)
        words = os.fsdecode(first_line[2:]).split() if first_line.startswith(b"#!") else []
        name = next((word for word in words if not word.endswith("/env") and not word.startswith("-")), "")
    return found


def find_required_paths(endpoint: Endpoint) -> set[Path]:
    installed = {
        path for program in find_executables(endpoint) for step in _links(program) for path in _installation(step)
    }
    # A script or folder that the command names is meant to be read, unless it is as broad as /home.
    named = [Path(argument.rpartition("=")[2]) for argument in endpoint.command[1:] if len(argument) < 1000]
    given = {Path(os.path.normpath(path)) for path in named if path.is_absolute()}
    return {path for path in installed | given if os.path.exists(path) and len(path.resolve().parts) > 2}  # noqa: PTH110


def _links(path: Path) -> Iterator[Path]:
    yield path
    if path.is_symlink():
        yield from _links(Path(os.path.normpath(path.parent.resolve() / path.readlink())))


def _installation(program: Path) -> list[Path]:
    if packages := [folder for folder in program.parents if folder.name == "node_modules"]:
        return [packages[-1]]
    if program.parent.name == "shims":  # pyenv and its like.
        return [program.parent.parent]
    return [program.parent.parent / part for part in PREFIX_PARTS] if program.parent.name == "bin" else [program]
