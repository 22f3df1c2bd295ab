"""Tracks the request on which a caller waits: its deadlines, whether it has hung up, and how to notify it."""

import asyncio
import time

from mcp.shared.exceptions import MCPError
from mcp_types import INVALID_REQUEST

from mcpcenter.policy.types import Json


class ClientChannel:
    """Says how long a caller waits, and whether it is still there.

    This base class serves callers that have no host to notify or ask, such as the console. The gateway subclasses it.
    """

    stateless = False
    takes_answer = True  # False for a call that runs without its caller, whose result then waits to be collected.
    capabilities: Json = {}
    progress_token: int | str | None = None

    def __init__(self, wait_seconds: float, approval_seconds: float) -> None:
        self.set_timeouts(wait_seconds, approval_seconds)
        # Done when the caller has left: with True if it cancelled, with False if it merely hung up.
        self.disconnected: asyncio.Future[bool] = asyncio.get_running_loop().create_future()

    def set_timeouts(self, wait_seconds: float, approval_seconds: float) -> None:
        """Set how long from now the caller waits for a running call, and for an approval."""
        self.wait_seconds = wait_seconds
        self.approval_seconds = approval_seconds
        self.deadline = time.monotonic() + wait_seconds
        self.approval_deadline = time.monotonic() + approval_seconds

    def without_host(self) -> "ClientChannel":
        """Return a channel that ends with this one, but passes no notification or question to the host."""
        silent = ClientChannel(self.wait_seconds, self.approval_seconds)
        silent.disconnected = self.disconnected
        silent.deadline = self.deadline
        silent.approval_deadline = self.approval_deadline
        return silent

    @property
    def log_level(self) -> str | None:
        """The lowest level of a server's log messages that the host wants, or None if it wants none."""
        return None

    @property
    def is_listening(self) -> bool:
        """Whether an answer that is given now reaches the caller."""
        return self.takes_answer and not self.disconnected.done()

    @property
    def is_cancelled(self) -> bool:
        """Whether the caller has cancelled its request, which is more than hanging up."""
        return self.disconnected.done() and self.disconnected.result()

    def disconnect(self, *, cancelled: bool) -> None:
        """Note that the caller has left."""
        if not self.disconnected.done():
            self.disconnected.set_result(cancelled)

    def notify(self, method: str, params: Json) -> None:
        """Send a notification to the host, if there is one."""

    async def ask(self, request: Json) -> Json:
        """Send a server's request to the host, and return the host's result."""
        raise MCPError(INVALID_REQUEST, "There is no host to ask.")
