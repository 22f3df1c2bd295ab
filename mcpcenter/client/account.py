"""Stores which center the member is signed in to, and their tokens."""

import json
from dataclasses import asdict, dataclass, field

from mcpcenter.client.private_files import get_client_folder, write_private_file

ACCOUNT_FILE_NAME = "account.json"


@dataclass
class Account:
    """Holds the member's sign-in on this machine. The names of its fields are the keys of the stored file."""

    center: str  # The center's URL.
    ca_file: str = ""
    credential: str = ""  # The client's own token, with which it makes the hosts' tokens.
    tokens: dict[str, str] = field(default_factory=dict)  # Each host's token, by the host's name.

    @classmethod
    def load(cls) -> "Account | None":
        """Return the stored account, or None if the member has not signed in."""
        file = get_client_folder() / ACCOUNT_FILE_NAME
        return cls(**json.loads(file.read_bytes())) if file.exists() else None

    def save(self) -> None:
        folder = get_client_folder()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_private_file(folder / ACCOUNT_FILE_NAME, json.dumps(asdict(self)).encode())
