"""The HTTP server, which stops without failing a call."""

import asyncio
import socket
import time

import uvicorn
from django.conf import settings

from mcpcenter.calls.service import CallService

LINGER_SECONDS = 3  # Longer than a proxy keeps an idle connection.


class WebServer(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """A proxy cannot send a call again if its connection closes under it. So the proxy gets to close them all."""
        service = CallService.serving
        assert service
        state = self.server_state
        deadline = time.monotonic() + settings.STOP_SECONDS
        service.stop_by(deadline)
        for listening in self.servers:
            listening.close()
        state.default_headers.append((b"connection", b"close"))
        linger, busy_at = LINGER_SECONDS * bool(settings.TRUSTED_PROXIES), time.monotonic()
        while state.connections and time.monotonic() < deadline and not self.force_exit:
            service.subscribers.disconnect_all()  # A listener's response never ends by itself.
            if state.tasks:
                busy_at = time.monotonic()
            elif time.monotonic() >= busy_at + linger:
                break
            await asyncio.sleep(0.05)
        if self.force_exit:  # A second Ctrl-C. The log must still be closed, which uvicorn would skip.
            service.stop_by(0)
            self.force_exit = False
        await super().shutdown(sockets)
