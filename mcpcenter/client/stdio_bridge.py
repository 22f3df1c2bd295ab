"""`connect`: the center as a stdio server, for a host that speaks no HTTP or trusts no private CA."""

import threading
import time
from contextlib import suppress

from mcpcenter.client.account import ClientError
from mcpcenter.client.http_client import HttpClient
from mcpcenter.client.jsonrpc_pipes import JsonRpcPipes, extract_outcome, is_request
from mcpcenter.hosts.config_format import Json

RETRY_SECONDS = 3


def run_bridge(host: JsonRpcPipes, center: HttpClient) -> None:
    def listen() -> None:
        while True:
            with suppress(ClientError):
                for notice in center.messages(None):
                    host.send(notice)
            time.sleep(RETRY_SECONDS)

    def forward(message: Json) -> Json | None:
        if message.get("method") == "notifications/initialized":
            threading.Thread(target=listen, daemon=True).start()
        for reply in center.messages(message):
            if "method" not in reply:
                return extract_outcome(reply)
            host.send(reply)
        if is_request(message):
            raise ClientError("The connection broke. The call may have run; check before you repeat it.")
        return None

    host.serve(forward)
