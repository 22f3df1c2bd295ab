"""A request for a server, and the way back to whoever made it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from mcpcenter.policy.types import Json

Owner = int | None
"""Whose connection it is. None is the one that all share."""

REQUIRED_CAPABILITIES = {
    "elicitation/create": "elicitation",
    "sampling/createMessage": "sampling",
    "roots/list": "roots",
}
LOWEST_LOG_LEVEL = "debug"


class Relay:
    """Carries what a server says or asks to a host. This one stands for nobody."""

    capabilities: Json = {}
    log_level: str | None = None
    wants_progress = False

    def notify(self, method: str, params: Json) -> None:
        pass

    async def ask(self, requests: Mapping[str, Json]) -> Json:
        """An answer for each request, under the same key. Raises `MCPError` for a host that gives none."""
        return {}


@dataclass(frozen=True, slots=True)
class UpstreamRequest:
    owner: Owner
    method: str
    params: Json
    relay: Relay
    headers: Mapping[str, str] = field(default_factory=dict)
    may_retry: bool = False
