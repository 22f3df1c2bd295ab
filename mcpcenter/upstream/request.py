"""Defines a request for a server, and the way back to the host that made it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from mcpcenter.policy.types import Json
from mcpcenter.upstream.connection_owner import ConnectionOwner

# The requests that a server may send to a host, each with the capability that the host needs for it.
REQUIRED_CAPABILITIES = {
    "elicitation/create": "elicitation",
    "sampling/createMessage": "sampling",
    "roots/list": "roots",
}
LOWEST_LOG_LEVEL = "debug"


class Relay:
    """Passes a server's notifications and requests on to a host. This base class has no host behind it."""

    capabilities: Json = {}
    log_level: str | None = None
    wants_progress = False

    def notify(self, method: str, params: Json) -> None:
        """Pass a notification on to the host."""

    async def ask(self, requests: Mapping[str, Json]) -> Json:
        """Return the host's answer to each request, under the same key. Raise `MCPError` if the host gives none."""
        return {}


@dataclass(slots=True)
class UpstreamRequest:
    """Holds one request to send to a server, on the connection of `owner`."""

    owner: ConnectionOwner
    method: str
    params: Json
    relay: Relay
    headers: Mapping[str, str] = field(default_factory=dict)
    may_retry: bool = False  # Whether it may be sent again although it may already have run.
