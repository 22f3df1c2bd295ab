"""This module is the HTTP server of `serve`, which stops without failing a call."""

import asyncio
import socket
import time

import uvicorn
from django.conf import settings

from mcpcenter.calls.service import CallService

LINGER_SECONDS = 3  # This is longer than a proxy keeps an idle connection.


class WebServer(uvicorn.Server):
    """This server gives running calls `STOP_SECONDS` to finish when it is told to stop."""

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Stop listening, and wait for the clients to close their connections.

        A proxy cannot send a call again if its connection closes under it, so the server does not close them first.
        """
        service = CallService.serving
        assert service
        state = self.server_state
        deadline = time.monotonic() + settings.STOP_SECONDS
        service.stop_by(deadline)
        for listening in self.servers:
            listening.close()
        state.default_headers.append((b"connection", b"close"))
        linger = LINGER_SECONDS if settings.TRUSTED_PROXIES else 0
        busy_at = time.monotonic()
        while state.connections and time.monotonic() < deadline and not self.force_exit:
            service.subscribers.disconnect_all()  # A listener's response never ends by itself.
            if state.tasks:
                busy_at = time.monotonic()
            elif time.monotonic() >= busy_at + linger:
                break
            await asyncio.sleep(0.05)
        if self.force_exit:  # This is a second Ctrl-C. The log must still be closed, which uvicorn would skip.
            service.stop_by(0)
            self.force_exit = False
        await super().shutdown(sockets)
