"""This module works out the address under which the center is reached, which its links and configs name."""

import socket
from urllib.parse import urlsplit

import psutil
from django.conf import settings

DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 8000


def _bracket_ipv6(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def _list_own_addresses() -> list[str]:
    """Return this machine's IPv4 addresses, with those of loopback last."""
    addresses = [
        entry.address for nic in psutil.net_if_addrs().values() for entry in nic if entry.family == socket.AF_INET
    ]
    return sorted(addresses, key=lambda address: address.startswith("127."))


def save_listening_address(host: str, port: int) -> None:
    """Accept requests for where `serve` listens, and store that address for the links that other commands print."""
    names = [*_list_own_addresses(), socket.gethostname()] if host in ("0.0.0.0", "::") else [_bracket_ipv6(host)]
    settings.ALLOWED_HOSTS += names
    (settings.DATA_DIR / "address").write_text(f"http://{names[0]}:{port}")
    load_public_url()


def load_public_url() -> None:
    """Set `settings.PUBLIC_URL` to the configured address, or else to where `serve` last listened."""
    file = settings.DATA_DIR / "address"
    listening = file.read_text() if file.exists() else f"http://{DEFAULT_HOST}:{DEFAULT_PORT}"
    settings.PUBLIC_URL = settings.GIVEN_PUBLIC_URL or listening
    settings.ALLOWED_HOSTS += [_bracket_ipv6(urlsplit(settings.PUBLIC_URL).hostname or "")]
