"""Having one connection's server report changes to resources."""

import asyncio
import contextvars
from contextlib import suppress

from mcp.shared.exceptions import MCPError

from mcpcenter.policy.types import Json
from mcpcenter.upstream.connections.message_router import MessageRouter
from mcpcenter.upstream.errors import UpstreamError

LISTS = {"toolsListChanged": True, "promptsListChanged": True, "resourcesListChanged": True}
SUBSCRIBE_TIMEOUT_SECONDS = 10


class Subscriptions:
    def __init__(self, conversation: MessageRouter) -> None:
        self.uris: frozenset[str] = frozenset()
        self._conversation = conversation
        self._listening: asyncio.Task[None] | None = None
        self._changing = asyncio.Lock()

    def begin(self) -> None:
        """In the stateless era, a server announces changes to its lists only to those who listen."""
        terms = self._conversation.terms
        offers = (offer for offer in terms.capabilities.values() if isinstance(offer, dict))
        if terms.stateless and any(offer.get("listChanged") for offer in offers):
            self._listen()

    async def set(self, uris: frozenset[str]) -> None:
        async with self._changing, asyncio.timeout(SUBSCRIBE_TIMEOUT_SECONDS):
            if not self._conversation.terms.stateless:
                for uri in uris ^ self.uris:
                    self.uris ^= {uri}
                    await self._send("resources/subscribe" if uri in uris else "resources/unsubscribe", {"uri": uri})
            elif uris != self.uris:
                self.uris = uris
                self._conversation.acknowledged.clear()
                self._listen()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._conversation.acknowledged.wait(), 1)

    def end(self) -> None:
        if self._listening:
            self._listening.cancel()

    async def _send(self, method: str, params: Json) -> None:
        await self._conversation.send(method, params, self._conversation.standing)

    def _listen(self) -> None:
        async def listen() -> None:
            while True:
                with suppress(MCPError, UpstreamError):
                    wanted = LISTS | {"resourceSubscriptions": sorted(self.uris)}
                    await self._send("subscriptions/listen", {"notifications": wanted})
                await asyncio.sleep(2)

        self.end()
        self._listening = asyncio.create_task(listen(), context=contextvars.Context())
