"""Subscribes one connection to changes in its server's resources and lists."""

import asyncio
import contextvars
from contextlib import suppress

from mcp.shared.exceptions import MCPError

from mcpcenter.policy.types import Json
from mcpcenter.upstream.connections.message_router import MessageRouter
from mcpcenter.upstream.errors import UpstreamError

LIST_CHANGES = {"toolsListChanged": True, "promptsListChanged": True, "resourcesListChanged": True}
SUBSCRIBE_TIMEOUT_SECONDS = 10
ACKNOWLEDGEMENT_SECONDS = 1
RECONNECT_SECONDS = 2


class Subscriptions:
    """Tracks the resources that one connection is subscribed to.

    In a session, each has a request of its own. In a stateless protocol version, one open request names them all.
    """

    def __init__(self, router: MessageRouter) -> None:
        self.uris: frozenset[str] = frozenset()
        self._router = router
        self._listen_task: asyncio.Task[None] | None = None
        self._update_lock = asyncio.Lock()

    def start(self) -> None:
        """Listen for changed lists, which a stateless server announces only to those who ask."""
        handshake = self._router.handshake
        capabilities = (capability for capability in handshake.capabilities.values() if isinstance(capability, dict))
        if handshake.is_stateless and any(capability.get("listChanged") for capability in capabilities):
            self._restart_listening()

    async def update(self, uris: frozenset[str]) -> None:
        """Subscribe to exactly these resources, and unsubscribe from all others."""
        async with self._update_lock, asyncio.timeout(SUBSCRIBE_TIMEOUT_SECONDS):
            if not self._router.handshake.is_stateless:
                for uri in uris ^ self.uris:
                    self.uris ^= {uri}
                    await self._send("resources/subscribe" if uri in uris else "resources/unsubscribe", {"uri": uri})
            elif uris != self.uris:
                self.uris = uris
                self._router.subscriptions_acknowledged.clear()
                self._restart_listening()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._router.subscriptions_acknowledged.wait(), ACKNOWLEDGEMENT_SECONDS)

    def stop(self) -> None:
        if self._listen_task:
            self._listen_task.cancel()

    async def _send(self, method: str, params: Json) -> None:
        await self._router.send(method, params, self._router.default_relay)

    def _restart_listening(self) -> None:
        self.stop()
        self._listen_task = asyncio.create_task(self._listen(), context=contextvars.Context())

    async def _listen(self) -> None:
        while True:
            with suppress(MCPError, UpstreamError):
                notifications = LIST_CHANGES | {"resourceSubscriptions": sorted(self.uris)}
                await self._send("subscriptions/listen", {"notifications": notifications})
            await asyncio.sleep(RECONNECT_SECONDS)
