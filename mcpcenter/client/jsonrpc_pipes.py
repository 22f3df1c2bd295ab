"""JSON-RPC over pipes. They carry bytes, so a system's code page and line ends never touch the text."""

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO

from mcpcenter.client.account import ClientError
from mcpcenter.hosts.config_format import Json

METHOD_NOT_FOUND, INTERNAL_ERROR = -32601, -32603
NO_SUCH_METHOD = {"error": {"code": METHOD_NOT_FOUND, "message": "Method not found"}}


class JsonRpcPipes:
    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        self._incoming, self._outgoing, self._writing = incoming, outgoing, threading.Lock()

    def __iter__(self) -> Iterator[Json]:
        for line in self._incoming:
            with suppress(ValueError):  # Some servers log to their standard output.
                if isinstance(message := json.loads(line), dict):
                    yield message

    def send(self, message: Json) -> None:
        with self._writing, suppress(OSError):  # The reader will see that the other side has gone.
            self._outgoing.write(json.dumps({"jsonrpc": "2.0"} | message).encode() + b"\n")
            self._outgoing.flush()

    def serve(self, handle: Callable[[Json], Json | None]) -> None:
        """Each request on a thread, until the host closes its end. The host is led to the era of sessions."""

        def answer(message: Json) -> None:
            try:
                reply = NO_SUCH_METHOD if message.get("method") == "server/discover" else handle(message)
            except ClientError as trouble:
                reply = {"error": {"code": INTERNAL_ERROR, "message": f"MCP Center: {trouble}"}}
            if reply and is_request(message):
                self.send({"id": message["id"]} | reply)

        for message in self:
            threading.Thread(target=answer, args=(message,), daemon=True).start()


def is_request(message: Json) -> bool:
    return "method" in message and "id" in message


def extract_outcome(reply: Json) -> Json:
    return {key: reply[key] for key in ("result", "error") if key in reply}
