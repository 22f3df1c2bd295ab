"""Loopback ports that stay free until a program of the bench or the tests gets round to listening on them."""

import atexit
import socket
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import cycle

# Below the ports that the system hands to any other socket, and above those that browsers refuse.
PORTS = range(12_000, 32_000)
BLOCK = 500


def _listen(port: int) -> socket.socket | None:
    with suppress(OSError):
        return socket.create_server(("127.0.0.1", port))
    return None


@cache
def _own_ports() -> Iterator[int]:
    """A block belongs to the process that listens on its first port."""
    for first in PORTS[::BLOCK]:
        if claim := _listen(first):
            atexit.register(claim.close)
            return cycle(range(first + 1, first + BLOCK))
    raise OSError(f"Every block of ports from {PORTS.start} to {PORTS.stop} is taken.")


def free_port() -> int:
    for _ in range(BLOCK):
        if probe := _listen(port := next(_own_ports())):
            probe.close()
            return port
    raise OSError("All of this process's ports are in use.")
