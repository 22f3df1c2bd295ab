"""Defines how a server is reached, with its secrets filled in."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

MAX_MESSAGE_BYTES = 64 << 20
SECRET_PLACEHOLDER = "withheld"  # What an installation is given in place of a secret.
DISCOVERY_HOME = "discovery"
SHARED_HOME = "shared"


def format_member_home_name(member_id: int) -> str:
    """Return the name of a member's home within a server's folder."""
    return f"member-{member_id}"


class Transport(StrEnum):
    """Names the MCP transports by which a server can be reached."""

    HTTP = "http"
    SSE = "sse"
    STDIO = "stdio"


@dataclass(frozen=True, slots=True, repr=False)
class InstallSettings:
    """Holds what a server's package is installed with. Its only secrets are those of registries and proxies."""

    command: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    withheld_variables: tuple[str, ...] = ()  # The names of the server's variables that are left out of `env`.
    identity: str = ""  # A digest. The package is installed again when it changes.


@dataclass(frozen=True, slots=True, repr=False)
class Endpoint:
    """Holds all that is needed to reach or start one server. It has no repr, since it holds secrets."""

    slug: str
    transport: Transport
    url: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)
    command: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    install_settings: InstallSettings = InstallSettings()
    server_folder: Path = Path()  # It holds the server's installations and all its homes.
    home_name: str = DISCOVERY_HOME
    timeout: float = 300
    concurrency: int = 512
    retries: int = 0
    max_sessions: int = 32
    shared: bool = False
    sampling: bool = False
    send_identity: bool = False
    ca_file: str = ""
    proxy: str = ""
    sandbox: bool = True
    folders: tuple[Path, ...] = ()
    read_folders: tuple[Path, ...] = ()
    hidden_folders: tuple[Path, ...] = ()  # These stay out of the sandbox, whatever else is let in.
    memory_mib: int = 2048
    missing_secret: str = ""
    has_credentials: bool = False  # Each connection is then given an endpoint of its own, with its credentials.
    has_member_credentials: bool = False  # Those credentials are each member's own.
    # It returns an OAuth access token. Its argument is the token that the server has just refused, or "".
    get_access_token: Callable[[str], Awaitable[str]] | None = None
