"""Implements the `connect` command: the center over stdio, for a host that has no HTTP or trusts no private CA."""

import threading
import time
from contextlib import suppress

from mcpcenter.client.errors import ClientError
from mcpcenter.client.http_client import HttpClient
from mcpcenter.client.jsonrpc_pipes import JsonRpcPipes, extract_outcome, is_request
from mcpcenter.hosts.config_format import Json

RETRY_SECONDS = 3


def run_bridge(host: JsonRpcPipes, center: HttpClient) -> None:
    """Pass messages between the host and the center, until the host closes its end."""

    def relay_session_stream() -> None:
        while True:
            with suppress(ClientError):
                for message in center.stream(None):
                    host.send(message)
            time.sleep(RETRY_SECONDS)

    def forward(message: Json) -> Json | None:
        if message.get("method") == "notifications/initialized":
            threading.Thread(target=relay_session_stream, daemon=True).start()
        for received in center.stream(message):
            if "method" not in received:
                return extract_outcome(received)
            host.send(received)
        if is_request(message):
            raise ClientError("The connection broke. The call may have run; check before you repeat it.")
        return None

    host.serve(forward)
