"""Confining a server's process with bubblewrap."""

import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from mcpcenter.upstream.endpoint import Endpoint
from mcpcenter.upstream.errors import ErrorCause, UpstreamError
from mcpcenter.upstream.processes.executables import find_required_paths

NOBODY = 65534
HOME, CACHE = Path("/run/server/home"), Path("/run/server/cache")
# Not all of `/`: a read-only mount would still let a process reach the sockets in it.
SYSTEM = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64"] + [
    f"/etc/{name}"
    for name in (
        *("alternatives", "ca-certificates", "chromium", "chromium.d", "fonts", "group", "hosts", "ld.so.cache"),
        *("localtime", "nsswitch.conf", "os-release", "passwd", "pki/ca-trust", "pki/tls/certs", "resolv.conf"),
        *("ssl/certs", "ssl/openssl.cnf"),
    )
]


def _wrap(mounts: list[str], memory_mib: int) -> list[str]:
    size = str(memory_mib << 20)
    isolate = ["--unshare-pid", "--unshare-ipc", "--unshare-uts", "--die-with-parent", "--cap-drop", "ALL"]
    base = ["--proc", "/proc", "--dev", "/dev", "--perms", "1777", "--size", size, "--tmpfs", "/tmp"]
    base += ["--perms", "1777", "--size", size, "--tmpfs", "/dev/shm"]
    base += [option for path in SYSTEM if Path(path).exists() for option in _mount("--ro-bind", Path(path))]
    # RLIMIT_DATA, because RLIMIT_AS breaks Node's WebAssembly.
    inner = ["/usr/bin/prlimit", f"--data={size}", "--"]
    if os.geteuid() == 0:  # Started by root, `--uid` would change the name and not the rights.
        isolate += ["--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"]
        inner += [
            "/usr/bin/setpriv",
            f"--reuid={NOBODY}",
            f"--regid={NOBODY}",
            "--clear-groups",
            "--inh-caps=-all",
            "--",
        ]
    return [shutil.which("bwrap") or "bwrap", *isolate, *base, *mounts, "--remount-ro", "/", "--", *inner]


def _mount(how: str, source: Path, target: Path | None = None) -> list[str]:
    target = target or source
    folders = [option for parent in reversed(target.parents[:-1]) for option in ("--dir", str(parent))]
    return [*folders, how, str(source), str(target)]


@lru_cache(maxsize=4)
def _try_out(bwrap: str | None) -> str:
    if bwrap is None:
        return "bubblewrap is not installed"
    tried = subprocess.run([*_wrap([], 64), "/bin/true"], capture_output=True, text=True, errors="replace", check=False)
    return (tried.stderr.strip() or "bubblewrap failed") if tried.returncode else ""


def find_sandbox_error() -> str:
    return _try_out(shutil.which("bwrap"))


def get_file_owner(endpoint: Endpoint) -> int | None:
    """Return the user who must own what the server's process writes to, or None if that is the center's own user."""
    return NOBODY if endpoint.sandbox and os.geteuid() == 0 else None


def make_writable(endpoint: Endpoint, folder: Path) -> None:
    """Let the server's process write in a folder that the center made."""
    folder.chmod(0o755)
    if (owner := get_file_owner(endpoint)) is not None:
        os.chown(folder, owner, owner)


def get_visible_paths(endpoint: Endpoint, home: Path, cache: Path) -> tuple[Path, Path]:
    """Return the paths at which the server's process finds these two folders."""
    return (HOME, CACHE) if endpoint.sandbox else (home, cache)


def wrap_command(endpoint: Endpoint, home: Path, cache: Path, command: Sequence[str]) -> list[str]:
    """A command in the server's sandbox, with `home` and `cache` appearing at HOME and CACHE."""
    if why := find_sandbox_error():
        raise UpstreamError(ErrorCause.NO_SANDBOX, why)
    mounts = [*_mounts(endpoint), *_mount("--bind", home, HOME), *_mount("--bind", cache, CACHE), "--chdir", str(HOME)]
    return [*_wrap(mounts, endpoint.memory_mib), *command]


def _mounts(endpoint: Endpoint) -> Iterator[str]:
    for folder in (*endpoint.folders, *endpoint.read_folders):
        if not folder.exists():
            raise UpstreamError(ErrorCause.NO_FOLDER, folder)
    modes = dict.fromkeys([*find_required_paths(endpoint), *endpoint.read_folders], "--ro-bind")
    modes |= dict.fromkeys(endpoint.folders, "--bind")
    mounted = [Path(path) for path in SYSTEM]
    for path, how in sorted(modes.items()):
        is_covered = any(path.is_relative_to(outer) for outer in mounted)
        is_private = any(path.resolve().is_relative_to(private) for private in endpoint.hidden_folders)
        if not is_private and (not is_covered or path in (*endpoint.folders, *endpoint.read_folders)):
            mounted.append(path)
            yield from _mount(how, path)
    for private in endpoint.hidden_folders:
        for path in mounted:
            if private.is_relative_to(path.resolve()):
                inside = str(path / private.relative_to(path.resolve()))
                yield from ("--tmpfs", inside, "--remount-ro", inside)
