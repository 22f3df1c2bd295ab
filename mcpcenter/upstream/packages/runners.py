"""What the center knows about the programs that download a package and run it, such as npx and uvx."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path, PurePath

from mcpcenter.upstream import file_trees
from mcpcenter.upstream.endpoint import Endpoint
from mcpcenter.upstream.processes.executables import find_executables

SHELLS = ("sh", "bash", "dash", "ash", "ksh", "zsh", "env")
MAX_SCRIPT_BYTES = 64 << 10
PYTHON_FOLDER = "python"  # The folder of the interpreters that uv downloads.
# The variables that decide what is installed.
PACKAGE_VARIABLE_PATTERN = re.compile(r"(p?npm_config|bun_config|uv|pip)_.+", re.IGNORECASE)
# The variables of registries and proxies, which alone may bring a secret to an installation.
REGISTRY_VARIABLE_PATTERN = re.compile(
    r"(p?npm|bun)_config_.+|(uv|pip)_((default_|extra_)?index(_.+)?|find_links)|(https?|all)_proxy", re.IGNORECASE
)
# In a script, a runner has to do with what was installed: it would otherwise install with the server's secrets.
OFFLINE_VARIABLES = {"npm_config_offline": "true", "npm_config_ignore_scripts": "true", "UV_OFFLINE": "1"}
MISSING_PACKAGE_PATTERN = re.compile(r"ENOTCACHED|NO_OFFLINE|network (was|connectivity is)\s+disabled", re.IGNORECASE)
FAILED_BUILD_PATTERN = re.compile(r"Failed to (download and )?build `")  # As uv says it.
# Without the first two, npx says nothing about an install script that fails.
INSTALL_VARIABLES = {
    "npm_config_foreground_scripts": "true",
    "npm_config_loglevel": "info",
    "npm_config_update_notifier": "false",
    # By default npm pauses for 70 seconds before it says that a registry cannot be reached or trusted.
    "npm_config_fetch_retry_mintimeout": "2000",
    "npm_config_fetch_retry_maxtimeout": "5000",
}
# With this as its shell, npx installs as usual and then leaves out the program itself.
INSTALL_ONLY_SHELL = """#!/bin/sh
[ "$npm_lifecycle_event" = npx ] && exit 0
unset npm_config_script_shell
exec /bin/sh "$@"
"""
# The options whose value could be taken for the name of the program.
NAMING_OPTIONS = ("--package", "-p", "--from", "--with", "-w", "--python", "--allow-build")


@dataclass(frozen=True, slots=True)
class Program:
    """The installed program that a runner's command stands for."""

    path: str  # Within the installation.
    first_argument: int  # Where its own arguments begin in the command.


def _candidates(command: Sequence[str]) -> Iterator[tuple[int, str]]:
    """Yield the position after each word that may name the package or program, and that word."""
    for position, (before, word) in enumerate(pairwise(command), start=2):
        if not word.startswith("-") and before not in NAMING_OPTIONS:
            yield position, word


def _manifest(root: Path, folder: Path) -> dict[str, object]:
    file = folder / "package.json"
    with suppress(OSError, ValueError):
        if file.resolve().is_relative_to(root.resolve()) and file.is_file():
            content = json.loads(file.read_bytes())
            return content if isinstance(content, dict) else {}
    return {}


def _find_node_program(root: Path, command: Sequence[str]) -> Program | None:
    """Choose as npm does: a package's only program, or the one that is named like the package."""
    wanted = _manifest(root, root).get("dependencies")
    if not isinstance(wanted, dict) or {"-c", "--call", "--shell-mode"}.intersection(command[:2]):
        return None
    for position, word in _candidates(command):
        name = word
        if not any(option.partition("=")[0] in ("--package", "-p") for option in command[1 : position - 1]):
            package = next((key for key, source in wanted.items() if _is_spec_of(word, key, str(source))), None)
            if package is None:
                continue
            offered = _manifest(root, root / "node_modules" / package).get("bin")
            name = package.rpartition("/")[2]
            if isinstance(offered, dict) and offered and name not in offered:
                name = next(iter(offered))
        if "/" not in name and (root / "node_modules" / ".bin" / name).is_symlink():
            return _with_arguments(f"node_modules/.bin/{name}", command, position)
    return None


def _with_arguments(path: str, command: Sequence[str], position: int) -> Program | None:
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


def _is_spec_of(word: str, package: str, source: str) -> bool:
    """Return whether a word asks for this package, by its name or by its file or repository."""
    if word == package or word.startswith(f"{package}@"):
        return True
    last_part = word.rpartition("/")[2].replace(".git", "")
    return "/" in word and bool(last_part) and source.replace(".git", "").endswith(f"/{last_part}")


def _is_positional(command: Sequence[str], position: int) -> bool:
    """Return whether the word before `position` cannot be the value of an option."""
    before = command[position - 2]
    return not before.startswith("-") or "=" in before


def _find_python_program(root: Path, command: Sequence[str]) -> Program | None:
    installed = {file.name for file in root.glob("bin/*")}
    # Given only a URL or a path, uv runs the program that is named like the package which it finds there.
    from_urls = [note.parent.name.partition("-")[0] for note in root.glob("lib/*/site-packages/*/direct_url.json")]
    names_its_program = any(option.partition("=")[0] == "--from" for option in command)
    for position, word in _candidates(command):
        names = [re.split(r"[@\[=<>~!]", word)[0]]
        if "/" in word and len(from_urls) == 1 and not names_its_program and _is_positional(command, position):
            names += [from_urls[0].replace("_", "-"), from_urls[0]]
        for name in names:
            if name in installed:
                return Program(f"bin/{name}", position)
    return None


@dataclass(frozen=True, slots=True)
class Runner:
    pattern: str  # How a command calls it.
    roots: tuple[str, ...] = ()  # Where it puts a package with its dependencies.
    marker: str = ""  # What is there once it has finished.
    find_program: Callable[[Path, Sequence[str]], Program | None] | None = None
    offline_option: str = ""
    # It may have nothing to install, so that a failure can as well be the server's own.
    is_optional: bool = False


BUN_ROOTS = ("bun/.bunx-*/*", "bun/.bunx-*/@*/*", "tmp/bunx-*", "tmp/bunx-*/*")
BUNX = Runner(r"bunx|bun\s+x", BUN_ROOTS, "node_modules/.bin", offline_option="--no-install")
NPX = Runner(r"npx|npm\s+(\S+\s+)*?(exec|x)", ("npm/_npx/*",), "package.json", _find_node_program)
RUNNERS = (
    NPX,
    BUNX,
    Runner(r"pnpx|pnpm\s+(\S+\s+)*?dlx", ("pnpm/dlx/*/*",), "pnpm-lock.yaml", _find_node_program),
    Runner(r"uvx|uv\s+(\S+\s+)*?tool\s+run", ("uv/archive-v*/*",), "pyvenv.cfg", _find_python_program),
    Runner(r"uv\s+(\S+\s+)*?run", is_optional=True),
)


@dataclass(frozen=True, slots=True)
class RunnerUsage:
    """How a server's command uses runners."""

    runners: tuple[Runner, ...]
    script: str = ""  # The text that calls them, if the command is not itself a runner.

    @property
    def direct(self) -> Runner | None:
        return None if self.script else self.runners[0]


def detect_runner_usage(endpoint: Endpoint) -> RunnerUsage | None:
    """Return which runners the command calls, itself or through a shell. It reads files."""
    command = endpoint.install_settings.command
    if not command:
        return None
    line = " ".join([PurePath(command[0]).name, *command[1:]])
    for runner in RUNNERS:
        if re.match(rf"({runner.pattern})(\s|$)", line):
            return RunnerUsage((runner,))
    chain = find_executables(endpoint)
    if not any(program.name in SHELLS for program in chain):
        return None
    named = [Path(word) for word in command[1:3] if word.startswith("/")]
    scripts = [*chain[:1], *named] if len(chain) == 1 else chain[:1]
    text = "\n".join([line, *map(_script_text, scripts)])
    called = [
        runner
        for runner in RUNNERS
        if any(re.search(rf"(?<![\w.-])({runner.pattern})(?![\w./-])", each) for each in text.splitlines())
    ]
    return RunnerUsage(tuple(called), text) if called else None


def _script_text(file: Path) -> str:
    """Return a script without its comments, or nothing for any other file."""
    with suppress(OSError):
        if file.is_file() and file.stat().st_size <= MAX_SCRIPT_BYTES:
            content = file.read_bytes()
            return "" if b"\0" in content else re.sub(r"(?m)^\s*#.*", "", content.decode(errors="replace"))
    return ""


def build_cache_variables(cache: Path, usage: RunnerUsage | None) -> dict[str, str]:
    """Return the variables that make runners keep their packages in `cache`."""
    settings = {"npm_config_cache": str(cache / "npm"), "UV_CACHE_DIR": str(cache / "uv")}
    if usage is None:
        return settings
    settings |= {"UV_PYTHON_INSTALL_DIR": str(cache / PYTHON_FOLDER), "BUN_INSTALL_CACHE_DIR": str(cache / "bun")}
    if BUNX in usage.runners:  # Older versions install into the temporary folder.
        settings["TMPDIR"] = str(cache / "tmp")
    if any("pnpm" in runner.pattern for runner in usage.runners):
        pnpm = {
            "cache_dir": str(cache / "pnpm"),
            "store_dir": str(cache / "pnpm-store"),
            "node_linker": "hoisted",  # So that a package's path does not change with its version.
            "dlx_cache_max_age": "1000000000",
        }
        settings |= {f"{tool}_config_{name}": value for name, value in pnpm.items() for tool in ("npm", "pnpm")}
    return settings


def find_installed_roots(cache: Path) -> list[str]:
    """Return the folders in a cache that each hold a fully installed package with its dependencies."""
    markers = [(runner, f"{root}/{runner.marker}") for runner in RUNNERS for root in runner.roots]
    found = {
        marker.parents[runner.marker.count("/")]
        for runner, pattern in markers
        for marker in cache.glob(pattern)
        if file_trees.is_free_of_links(cache, marker)
    }
    return sorted(str(root.relative_to(cache)) for root in found)
