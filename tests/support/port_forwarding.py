"""Runs inside a network namespace: joins loopback ports to Unix sockets, and starts a program.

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


def unix_connection(path):
    (connection := socket.socket(socket.AF_UNIX)).connect(path)
    return connection


if __name__ == "__main__":
    folder, *command = sys.argv[1:]
    for path in Path(folder).iterdir():
        forward(socket.create_server(("127.0.0.1", int(path.name))), partial(unix_connection, str(path)))
    sys.exit(subprocess.call(command))
