"""This module hands out loopback ports that stay free until a program of the bench or the tests listens on them."""

import atexit
import socket
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import cycle

# These lie below the ports that the system hands to any other socket, and above those that browsers refuse.
PORTS = range(12_000, 32_000)
BLOCK = 500


def _listen(port: int) -> socket.socket | None:
    """Return a socket that listens on the port, or None if the port is taken."""
    with suppress(OSError):
        return socket.create_server(("127.0.0.1", port))
    return None


@cache
def _claim_port_block() -> Iterator[int]:
    """Claim a block of ports for this process by listening on its first, and return the others in an endless cycle."""
    for first in PORTS[::BLOCK]:
        if claim := _listen(first):
            atexit.register(claim.close)
            return cycle(range(first + 1, first + BLOCK))
    raise OSError(f"Every block of ports from {PORTS.start} to {PORTS.stop} is taken.")


def free_port() -> int:
    """Return a port on which nothing listens, and that no other process gets from this function."""
    for _ in range(BLOCK):
        port = next(_claim_port_block())
        if probe := _listen(port):
            probe.close()
            return port
    raise OSError("All of this process's ports are in use.")
