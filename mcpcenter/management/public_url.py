"""The address under which the center is reached, which its links and configs name."""

import socket
from urllib.parse import urlsplit

import psutil
from django.conf import settings

DEFAULT_HOST, DEFAULT_PORT = "127.0.0.1", 8000


def _bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def _own_addresses() -> list[str]:
    addresses = [
        entry.address for nic in psutil.net_if_addrs().values() for entry in nic if entry.family == socket.AF_INET
    ]
    return sorted(addresses, key=lambda address: address.startswith("127."))


def save_listening_address(host: str, port: int) -> None:
    """Kept in the data directory, so that the links which other commands print lead here too."""
    names = [*_own_addresses(), socket.gethostname()] if host in ("0.0.0.0", "::") else [_bracketed(host)]
    settings.ALLOWED_HOSTS += names
    (settings.DATA_DIR / "address").write_text(f"http://{names[0]}:{port}")
    load_public_url()


def load_public_url() -> None:
    noted = settings.DATA_DIR / "address"
    listening = noted.read_text() if noted.exists() else f"http://{DEFAULT_HOST}:{DEFAULT_PORT}"
    settings.PUBLIC_URL = settings.GIVEN_PUBLIC_URL or listening
    settings.ALLOWED_HOSTS += [_bracketed(urlsplit(settings.PUBLIC_URL).hostname or "")]
