"""Finds which installed program a runner's command would start, so that it can be started directly."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path, PurePath

# The value of one of these options could be mistaken for the name of the program.
OPTIONS_WITH_NAMES = ("--package", "-p", "--from", "--with", "-w", "--python", "--allow-build")


@dataclass(frozen=True, slots=True)
class Program:
    """Names the installed program that a runner's command stands for. The names of its fields are stored."""

    path: str  # It is relative to the installation.
    first_argument: int  # The position in the command at which the program's own arguments begin.


def find_node_program(root: Path, command: Sequence[str]) -> Program | None:
    """Return the program below `root` that npm or pnpm would start, or None if only the runner can start it."""
    dependencies = _read_manifest(root, root).get("dependencies")
    if not isinstance(dependencies, dict) or {"-c", "--call", "--shell-mode"}.intersection(command[:2]):
        return None
    for position, word in _list_candidates(command):
        names_program = _has_option(command[1 : position - 1], "--package", "-p")
        name = word if names_program else _find_default_program_name(root, word, dependencies)
        if name is not None and "/" not in name and (root / "node_modules" / ".bin" / name).is_symlink():
            return _build_node_program(f"node_modules/.bin/{name}", command, position)
    return None


def find_python_program(root: Path, command: Sequence[str]) -> Program | None:
    """Return the program in the virtual environment `root` that uv would start, or None if it cannot be told."""
    installed = {file.name for file in root.glob("bin/*")}
    # Given only a URL or a path, uv runs the program that is named like the package which it finds there.
    url_records = root.glob("lib/*/site-packages/*/direct_url.json")
    packages_from_urls = [record.parent.name.partition("-")[0] for record in url_records]
    may_be_named_by_url = len(packages_from_urls) == 1 and not _has_option(command, "--from")
    for position, word in _list_candidates(command):
        names = [re.split(r"[@\[=<>~!]", word)[0]]
        if may_be_named_by_url and "/" in word and _is_positional(command, position):
            names += [packages_from_urls[0].replace("_", "-"), packages_from_urls[0]]
        for name in names:
            if name in installed:
                return Program(f"bin/{name}", position)
    return None


def _list_candidates(command: Sequence[str]) -> Iterator[tuple[int, str]]:
    """Yield the position after each word that may name the package or program, and that word."""
    for position, (previous, word) in enumerate(pairwise(command), start=2):
        if not word.startswith("-") and previous not in OPTIONS_WITH_NAMES:
            yield position, word


def _has_option(words: Sequence[str], *options: str) -> bool:
    return any(word.partition("=")[0] in options for word in words)


def _is_positional(command: Sequence[str], position: int) -> bool:
    """Return whether the word before `position` cannot be the value of an option."""
    previous = command[position - 2]
    return not previous.startswith("-") or "=" in previous


def _read_manifest(root: Path, folder: Path) -> dict[str, object]:
    """Return a folder's package.json, or an empty dict if it is unreadable or a link leads it out of `root`."""
    file = folder / "package.json"
    with suppress(OSError, ValueError):
        if file.resolve().is_relative_to(root.resolve()) and file.is_file():
            content = json.loads(file.read_bytes())
            return content if isinstance(content, dict) else {}
    return {}


def _find_default_program_name(root: Path, word: str, dependencies: dict[str, object]) -> str | None:
    """Choose as npm does for the package that `word` asks for: its only program, or the one that is named like it."""
    package = next((name for name, source in dependencies.items() if _specifies_package(word, name, str(source))), None)
    if package is None:
        return None
    programs = _read_manifest(root, root / "node_modules" / package).get("bin")
    name = package.rpartition("/")[2]
    if isinstance(programs, dict) and programs and name not in programs:
        name = next(iter(programs))
    return name


def _specifies_package(word: str, package: str, source: str) -> bool:
    """Return whether a word asks for this package, by its name or by its file or repository."""
    if word == package or word.startswith(f"{package}@"):
        return True
    last_part = word.rpartition("/")[2].replace(".git", "")
    return "/" in word and bool(last_part) and source.replace(".git", "").endswith(f"/{last_part}")


def _build_node_program(path: str, command: Sequence[str], position: int) -> Program | None:
    """Return the program, unless the command has options for which npm itself must start it."""
    if any(option.startswith("--node-options") for option in command[:position]):
        return None
    if PurePath(command[0]).name == "npm" and "--" not in command[:position]:
        # Unlike npx, `npm exec` takes every option before `--` for itself.
        if list(command[position : position + 1]) == ["--"]:
            return Program(path, position + 1)
        if any(word.startswith("-") for word in command[position:]):
            return None
    return Program(path, position)
