"""Speaks JSON-RPC over pipes. They carry bytes, so a system's code page and line ends change no text."""

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO

from mcpcenter.client.errors import ClientError
from mcpcenter.hosts.config_format import Json

INTERNAL_ERROR = -32603
METHOD_NOT_FOUND_REPLY = {"error": {"code": -32601, "message": "Method not found"}}


class JsonRpcPipes:
    """Sends and receives one message on each line of two pipes. Iterating over it yields the incoming messages."""

    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        self._incoming = incoming
        self._outgoing = outgoing
        self._write_lock = threading.Lock()

    def __iter__(self) -> Iterator[Json]:
        for line in self._incoming:
            with suppress(ValueError):  # Some servers log to their standard output.
                message = json.loads(line)
                if isinstance(message, dict):
                    yield message

    def send(self, message: Json) -> None:
        with self._write_lock, suppress(OSError):  # The reader will see that the other side has gone.
            self._outgoing.write(json.dumps({"jsonrpc": "2.0"} | message).encode() + b"\n")
            self._outgoing.flush()

    def serve(self, handle: Callable[[Json], Json | None]) -> None:
        """Handle each message on a thread of its own, until the host closes its end.

        `handle` returns the `result` or `error` of a request's reply.
        """

        def answer(message: Json) -> None:
            try:
                # Refusing this probe makes the host use a protocol version with sessions.
                reply = METHOD_NOT_FOUND_REPLY if message.get("method") == "server/discover" else handle(message)
            except ClientError as error:
                reply = {"error": {"code": INTERNAL_ERROR, "message": f"MCP Center: {error}"}}
            if reply and is_request(message):
                self.send({"id": message["id"]} | reply)

        for message in self:
            threading.Thread(target=answer, args=(message,), daemon=True).start()


def is_request(message: Json) -> bool:
    return "method" in message and "id" in message


def extract_outcome(reply: Json) -> Json:
    """Return a reply with only its `result` or `error`."""
    return {key: reply[key] for key in ("result", "error") if key in reply}
