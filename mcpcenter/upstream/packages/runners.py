"""Describes the runners: programs, such as npx and uvx, that download a package and run it."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePath

from mcpcenter.upstream import file_trees
from mcpcenter.upstream.endpoint import Endpoint
from mcpcenter.upstream.packages.installed_programs import Program, find_node_program, find_python_program
from mcpcenter.upstream.processes.executable_and_environment import find_executables

SHELLS = ("sh", "bash", "dash", "ash", "ksh", "zsh", "env")
MAX_SCRIPT_BYTES = 64 << 10
PYTHON_FOLDER = "python"  # It holds the interpreters that uv downloads.
# These variables decide what is installed.
PACKAGE_VARIABLE_PATTERN = re.compile(r"(p?npm_config|bun_config|uv|pip)_.+", re.IGNORECASE)
# These are the variables of registries and proxies, which alone may bring a secret to an installation.
REGISTRY_VARIABLE_PATTERN = re.compile(
    r"(p?npm|bun)_config_.+|(uv|pip)_((default_|extra_)?index(_.+)?|find_links)|(https?|all)_proxy", re.IGNORECASE
)
# In a script, a runner must use what was installed: it would otherwise install with the server's secrets.
OFFLINE_VARIABLES = {"npm_config_offline": "true", "npm_config_ignore_scripts": "true", "UV_OFFLINE": "1"}
MISSING_PACKAGE_PATTERN = re.compile(r"ENOTCACHED|NO_OFFLINE|network (was|connectivity is)\s+disabled", re.IGNORECASE)
FAILED_BUILD_PATTERN = re.compile(r"Failed to (download and )?build `")  # These are uv's words.
INSTALL_VARIABLES = {
    # Without these two, npx says nothing about an install script that fails.
    "npm_config_foreground_scripts": "true",
    "npm_config_loglevel": "info",
    "npm_config_update_notifier": "false",
    # By default npm pauses for 70 seconds before it says that a registry cannot be reached or trusted.
    "npm_config_fetch_retry_mintimeout": "2000",
    "npm_config_fetch_retry_maxtimeout": "5000",
}
# With this as its shell, npx installs as usual and then does not start the program.
INSTALL_ONLY_SHELL = """#!/bin/sh
[ "$npm_lifecycle_event" = npx ] && exit 0
unset npm_config_script_shell
exec /bin/sh "$@"
"""


@dataclass(frozen=True, slots=True)
class Runner:
    """Describes how one runner is called, and where it installs packages."""

    pattern: str  # A regular expression for the words that call it.
    roots: tuple[str, ...] = ()  # Globs for the folders in which it puts a package with its dependencies.
    marker: str = ""  # The path that exists in such a folder once the installation has finished.
    find_program: Callable[[Path, Sequence[str]], Program | None] | None = None
    offline_option: str = ""
    may_install_nothing: bool = False  # If so, a failure can as well be the server's own.


BUN_ROOTS = ("bun/.bunx-*/*", "bun/.bunx-*/@*/*", "tmp/bunx-*", "tmp/bunx-*/*")
BUNX = Runner(r"bunx|bun\s+x", BUN_ROOTS, "node_modules/.bin", offline_option="--no-install")
NPX = Runner(r"npx|npm\s+(\S+\s+)*?(exec|x)", ("npm/_npx/*",), "package.json", find_node_program)
PNPX = Runner(r"pnpx|pnpm\s+(\S+\s+)*?dlx", ("pnpm/dlx/*/*",), "pnpm-lock.yaml", find_node_program)
UVX = Runner(r"uvx|uv\s+(\S+\s+)*?tool\s+run", ("uv/archive-v*/*",), "pyvenv.cfg", find_python_program)
UV_RUN = Runner(r"uv\s+(\S+\s+)*?run", may_install_nothing=True)
RUNNERS = (NPX, BUNX, PNPX, UVX, UV_RUN)


@dataclass(frozen=True, slots=True)
class RunnerUsage:
    """Says which runners a server's command calls, and how."""

    runners: tuple[Runner, ...]
    script: str = ""  # The text that calls them, if the command is not itself a runner.

    @property
    def direct_runner(self) -> Runner | None:
        """Return the runner that is itself the command, or None if a script calls it."""
        return None if self.script else self.runners[0]


def detect_runner_usage(endpoint: Endpoint) -> RunnerUsage | None:
    """Return which runners the command calls, itself or through a shell, or None if it calls none. This reads files."""
    command = endpoint.install_settings.command
    if not command:
        return None
    command_line = " ".join([PurePath(command[0]).name, *command[1:]])
    for runner in RUNNERS:
        if re.match(rf"({runner.pattern})(\s|$)", command_line):
            return RunnerUsage((runner,))
    executables = find_executables(endpoint)
    if not any(executable.name in SHELLS for executable in executables):
        return None
    script_files = executables[:1]
    if len(executables) == 1:  # The command is the shell itself, so its first arguments may name a script.
        script_files += [Path(word) for word in command[1:3] if word.startswith("/")]
    script = "\n".join([command_line, *map(_read_script, script_files)])
    called = tuple(runner for runner in RUNNERS if _calls_runner(script, runner))
    return RunnerUsage(called, script) if called else None


def build_cache_variables(cache: Path, usage: RunnerUsage | None) -> dict[str, str]:
    """Return the variables that make runners keep their packages in `cache`."""
    variables = {"npm_config_cache": str(cache / "npm"), "UV_CACHE_DIR": str(cache / "uv")}
    if usage is None:
        return variables
    variables["UV_PYTHON_INSTALL_DIR"] = str(cache / PYTHON_FOLDER)
    variables["BUN_INSTALL_CACHE_DIR"] = str(cache / "bun")
    if BUNX in usage.runners:  # Older versions install into the temporary folder.
        variables["TMPDIR"] = str(cache / "tmp")
    if PNPX in usage.runners:
        pnpm_settings = {
            "cache_dir": str(cache / "pnpm"),
            "store_dir": str(cache / "pnpm-store"),
            "node_linker": "hoisted",  # So that a package's path does not change with its version.
            "dlx_cache_max_age": "1000000000",
        }
        for name, value in pnpm_settings.items():
            variables[f"npm_config_{name}"] = value
            variables[f"pnpm_config_{name}"] = value
    return variables


def find_installed_roots(cache: Path) -> list[str]:
    """Return the folders in a cache that each hold a fully installed package with its dependencies."""
    roots = set()
    for runner in RUNNERS:
        for root_glob in runner.roots:
            for marker in cache.glob(f"{root_glob}/{runner.marker}"):
                if file_trees.is_free_of_links(cache, marker):
                    roots.add(marker.parents[runner.marker.count("/")])
    return sorted(str(root.relative_to(cache)) for root in roots)


def _calls_runner(script: str, runner: Runner) -> bool:
    return any(re.search(rf"(?<![\w.-])({runner.pattern})(?![\w./-])", line) for line in script.splitlines())


def _read_script(file: Path) -> str:
    """Return a script without its comments, or an empty string for any other file."""
    with suppress(OSError):
        if file.is_file() and file.stat().st_size <= MAX_SCRIPT_BYTES:
            content = file.read_bytes()
            if b"\0" not in content:
                return re.sub(r"(?m)^\s*#.*", "", content.decode(errors="replace"))
    return ""
