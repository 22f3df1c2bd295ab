"""What a door hands to the path of a call."""

import asyncio
import time
from dataclasses import dataclass, field

from mcp.shared.exceptions import MCPError
from mcp_types import INVALID_REQUEST

from mcpcenter.policy.decision import Caller, Reason
from mcpcenter.policy.words import Json, Kind


@dataclass(slots=True)
class Call:
    caller: Caller
    kind: Kind
    name: str
    arguments: Json
    origin: Json  # Where it came from, as fields of its events: door, source, host, session and trace id.
    server: str | None = None  # Set at a server's own address, where tools have the server's names.
    extras: Json = field(default_factory=dict)  # The request's other parameters, to be passed on.
    aside: str | None = None  # A method that is about the thing without using it: completing or subscribing.
    run_when_approved: bool = False  # The requester has chosen so for the skill of which this is a step.


def owner_of(caller: Caller) -> int:
    """Whose connections to use: the token's or, in the console, the member's."""
    return caller.token_id or -caller.member_id


class ClientChannel:
    """The open request on which a caller waits. This one has no host behind it to tell or ask anything."""

    stateless = False
    takes_answer = True  # False for a call that runs without its caller, whose result then waits to be collected.
    capabilities: Json = {}
    progress_token: int | str | None = None

    def __init__(self, wait_seconds: float, approval_seconds: float) -> None:
        self.wait(wait_seconds, approval_seconds)
        # Done when the caller has left: with True if it cancelled, with False if it merely hung up.
        self.gone: asyncio.Future[bool] = asyncio.get_running_loop().create_future()

    def wait(self, seconds: float, approval_seconds: float) -> None:
        self.wait_seconds, self.approval_seconds = seconds, approval_seconds
        self.deadline = time.monotonic() + seconds
        self.approval_deadline = time.monotonic() + approval_seconds

    def without_host(self) -> "Line":
        """The same wait, for work of which the host is told and asked nothing."""
        quiet = ClientChannel(self.wait_seconds, self.approval_seconds)
        quiet.gone, quiet.deadline, quiet.approval_deadline = self.gone, self.deadline, self.approval_deadline
        return quiet

    @property
    def log_level(self) -> str | None:
        return None

    @property
    def is_listening(self) -> bool:
        """Whether an answer that is given now reaches the caller."""
        return self.takes_answer and not self.gone.done()

    def leave(self, *, cancelled: bool) -> None:
        if not self.gone.done():
            self.gone.set_result(cancelled)

    def notify(self, method: str, params: Json) -> None:
        pass

    async def ask(self, request: Json) -> Json:
        raise MCPError(INVALID_REQUEST, "There is no host to ask.")


class CallerRejected(Exception):
    def __init__(self, reason: Reason) -> None:
        self.reason = reason
