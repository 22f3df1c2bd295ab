"""This script runs inside a network namespace. It joins loopback ports to Unix sockets, and starts a program.

The first argument is a folder of sockets, each named after its port.
"""

import socket
import subprocess
import sys
import threading
from contextlib import suppress
from functools import partial
from pathlib import Path


def forward(listener, connect):
    """Join each connection to `listener` with a new one from `connect`, in background threads."""

    def copy(source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def accept():
        with suppress(OSError):
            while True:
                ends = listener.accept()[0], connect()
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=copy, args=pair, daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()


def connect_unix_socket(path):
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(path)
    return connection


if __name__ == "__main__":
    folder, *command = sys.argv[1:]
    for path in Path(folder).iterdir():
        forward(socket.create_server(("127.0.0.1", int(path.name))), partial(connect_unix_socket, str(path)))
    sys.exit(subprocess.call(command))
