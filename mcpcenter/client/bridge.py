"""`connect`: the center as a stdio server, for a host that speaks no HTTP or trusts no private CA."""

import threading
import time
from contextlib import suppress

from mcpcenter.client.home import Trouble
from mcpcenter.client.pipes import Pipes, is_request, outcome_of
from mcpcenter.client.web import Web
from mcpcenter.hosts.host import Json

RETRY_SECONDS = 3


def bridge(host: Pipes, center: Web) -> None:
    def listen() -> None:
        while True:
            with suppress(Trouble):
                for notice in center.messages(None):
                    host.send(notice)
            time.sleep(RETRY_SECONDS)

    def forward(message: Json) -> Json | None:
        if message.get("method") == "notifications/initialized":
            threading.Thread(target=listen, daemon=True).start()
        for reply in center.messages(message):
            if "method" not in reply:
                return outcome_of(reply)
            host.send(reply)
        if is_request(message):
            raise Trouble("The connection broke. The call may have run; check before you repeat it.")
        return None

    host.serve(forward)
