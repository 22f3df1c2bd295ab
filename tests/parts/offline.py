"""Runs inside a network namespace: joins one loopback port to a Unix socket, and starts a program."""

import socket
import subprocess
import sys
import threading
from contextlib import suppress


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
    port, path, *command = sys.argv[1:]
    forward(socket.create_server(("127.0.0.1", int(port))), lambda: unix_connection(path))
    sys.exit(subprocess.call(command))
