"""What a door hands to the path of a call."""

import asyncio
import time
from dataclasses import dataclass, field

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


class Line:
    """The open request on which a caller waits."""

    def __init__(self, wait_seconds: float, approval_seconds: float) -> None:
        now = time.monotonic()
        self.deadline = now + wait_seconds
        self.approval_deadline = now + approval_seconds
        # Done when the caller has left: with True if it cancelled, with False if it merely hung up.
        self.gone: asyncio.Future[bool] = asyncio.get_running_loop().create_future()

    def leave(self, *, cancelled: bool) -> None:
        if not self.gone.done():
            self.gone.set_result(cancelled)


class Refusal(Exception):
    def __init__(self, reason: Reason) -> None:
        self.reason = reason
