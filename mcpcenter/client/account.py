"""The client's private folder, and writing files safely."""

import json
import os
import sys
import tempfile
from dataclasses import asdict, dataclass, field
from pathlib import Path

from mcpcenter.hosts.config_format import format_path


class ClientError(Exception):
    """What the member is told, in place of a traceback."""

    def __init__(self, text: str, status: int | None = None) -> None:
        super().__init__(text)
        self.status = status


def expanded(path: str) -> Path:
    return Path(os.path.expandvars(path)).expanduser()


def system() -> str:
    return sys.platform if sys.platform in ("darwin", "win32") else "linux"


def folder() -> Path:
    return expanded(format_path("APP/mcpcenter-client", system()))


def write_private(path: Path, content: bytes) -> None:
    """All or nothing, and readable only by its owner. A symlink stays one."""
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


@dataclass
class Account:
    center: str
    ca_file: str = ""
    credential: str = ""
    tokens: dict[str, str] = field(default_factory=dict)  # By host.

    @classmethod
    def load(cls) -> "Account | None":
        file = folder() / "account.json"
        return cls(**json.loads(file.read_bytes())) if file.exists() else None

    def save(self) -> None:
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        write_private(folder() / "account.json", json.dumps(asdict(self)).encode())


def own_command() -> list[str]:
    return [sys.executable, str(folder() / "mcpcenter.pyz")]


def install_self() -> None:
    """Hosts start this copy, so the download can be deleted."""
    write_private(Path(own_command()[1]), Path(sys.argv[0]).read_bytes())
