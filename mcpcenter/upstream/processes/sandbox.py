"""Confines a server's process with bubblewrap."""

import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from mcpcenter.upstream.endpoint import Endpoint
from mcpcenter.upstream.errors import ErrorCause, UpstreamError
from mcpcenter.upstream.processes.executable_and_environment import find_required_paths

NOBODY_UID = 65534
# A process in the sandbox finds its home, and its copy of the package, at these paths.
SANDBOX_HOME = Path("/run/server/home")
SANDBOX_CACHE = Path("/run/server/cache")
# These are mounted, and not all of `/`, since a read-only mount would still let a process reach the sockets in it.
SYSTEM_PATHS = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64"] + [
    f"/etc/{name}"
    for name in (
        *("alternatives", "ca-certificates", "chromium", "chromium.d", "fonts", "group", "hosts", "ld.so.cache"),
        *("localtime", "nsswitch.conf", "os-release", "passwd", "pki/ca-trust", "pki/tls/certs", "resolv.conf"),
        *("ssl/certs", "ssl/openssl.cnf"),
    )
]


def find_sandbox_error() -> str:
    """Return why no sandbox can be made on this machine, or an empty string if one can."""
    return _test_bubblewrap(shutil.which("bwrap"))


def get_file_owner(endpoint: Endpoint) -> int | None:
    """Return the user who must own what the server's process writes to, or None if that is the center's own user."""
    return NOBODY_UID if endpoint.sandbox and os.geteuid() == 0 else None


def make_writable(endpoint: Endpoint, folder: Path) -> None:
    """Let the server's process write in a folder that the center made."""
    folder.chmod(0o755)
    uid = get_file_owner(endpoint)
    if uid is not None:
        os.chown(folder, uid, uid)


def get_visible_paths(endpoint: Endpoint, home: Path, cache: Path) -> tuple[Path, Path]:
    """Return the paths at which the server's process finds these two folders."""
    return (SANDBOX_HOME, SANDBOX_CACHE) if endpoint.sandbox else (home, cache)


def wrap_command(endpoint: Endpoint, home: Path, cache: Path, command: Sequence[str]) -> list[str]:
    """Return the command line that runs `command` in the server's sandbox, where `home` and `cache` are writable."""
    if error := find_sandbox_error():
        raise UpstreamError(ErrorCause.NO_SANDBOX, error)
    options = [
        *_build_server_mounts(endpoint),
        *_build_mount("--bind", home, SANDBOX_HOME),
        *_build_mount("--bind", cache, SANDBOX_CACHE),
        *("--chdir", str(SANDBOX_HOME)),
    ]
    return [*_build_command_prefix(options, endpoint.memory_mib), *command]


def _build_command_prefix(options: list[str], memory_mib: int) -> list[str]:
    """Return the words before a confined command: bubblewrap with `options`, then what limits memory and drops root."""
    size = str(memory_mib << 20)
    isolation = ["--unshare-pid", "--unshare-ipc", "--unshare-uts", "--die-with-parent", "--cap-drop", "ALL"]
    mounts = ["--proc", "/proc", "--dev", "/dev"]
    for temporary_folder in ("/tmp", "/dev/shm"):
        mounts += ["--perms", "1777", "--size", size, "--tmpfs", temporary_folder]
    for path in map(Path, SYSTEM_PATHS):
        if path.exists():
            mounts += _build_mount("--ro-bind", path)
    # This is RLIMIT_DATA, because RLIMIT_AS breaks Node's WebAssembly.
    wrappers = ["/usr/bin/prlimit", f"--data={size}", "--"]
    if os.geteuid() == 0:  # Started by root, `--uid` would change the name and not the rights.
        isolation += ["--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"]
        wrappers += ["/usr/bin/setpriv", f"--reuid={NOBODY_UID}", f"--regid={NOBODY_UID}"]
        wrappers += ["--clear-groups", "--inh-caps=-all", "--"]
    return [shutil.which("bwrap") or "bwrap", *isolation, *mounts, *options, "--remount-ro", "/", "--", *wrappers]


def _build_mount(mode: str, source: Path, target: Path | None = None) -> list[str]:
    """Return the options that create the target's parent folders, and then mount `source` there."""
    target = target or source
    options = []
    for parent in reversed(target.parents[:-1]):
        options += ["--dir", str(parent)]
    return [*options, mode, str(source), str(target)]


def _build_server_mounts(endpoint: Endpoint) -> Iterator[str]:
    """Yield the options that mount what the command needs and the server's folders, and that cover the hidden ones."""
    named_folders = (*endpoint.folders, *endpoint.read_folders)
    for folder in named_folders:
        if not folder.exists():
            raise UpstreamError(ErrorCause.NO_FOLDER, folder)
    modes = dict.fromkeys([*find_required_paths(endpoint), *endpoint.read_folders], "--ro-bind")
    modes |= dict.fromkeys(endpoint.folders, "--bind")
    mounted = [Path(path) for path in SYSTEM_PATHS]
    for path, mode in sorted(modes.items()):
        is_already_visible = any(path.is_relative_to(outer) for outer in mounted)
        is_hidden = any(path.resolve().is_relative_to(hidden) for hidden in endpoint.hidden_folders)
        if not is_hidden and (not is_already_visible or path in named_folders):
            mounted.append(path)
            yield from _build_mount(mode, path)
    for hidden in endpoint.hidden_folders:
        for path in mounted:
            if hidden.is_relative_to(path.resolve()):
                path_in_sandbox = str(path / hidden.relative_to(path.resolve()))
                yield from ("--tmpfs", path_in_sandbox, "--remount-ro", path_in_sandbox)


@lru_cache(maxsize=4)
def _test_bubblewrap(executable: str | None) -> str:
    """Run a trivial command in a sandbox. Return why that failed, or an empty string."""
    if executable is None:
        return "bubblewrap is not installed"
    command = [*_build_command_prefix([], 64), "/bin/true"]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if not result.returncode:
        return ""
    return result.stderr.strip() or "bubblewrap failed"
