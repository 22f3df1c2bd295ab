"""Calls to a local server that outlast their host's wait. A repeated call joins one by the center's own rules."""

import json
import secrets
import time
from concurrent.futures import Future
from dataclasses import dataclass, field
from datetime import UTC, datetime

from mcpcenter.hosts.config_format import Json

FINISHED_READ_SECONDS = 30
MAX_KEPT = 100
TICKET_PREFIX = "local-"
REPLAY = (
    "[MCP Center: this is a replay. The call was not sent again, and this answer is that of an identical "
    "call that started at %s. Once you have its result, repeating the call runs it anew.]"
)


def progress_of(answer: Json) -> str:
    """Return the outcome that an answer stands for. An empty one means that the server gave none."""
    result = answer.get("result", {})
    stated = (result.get("_meta") or {}).get("mcpcenter/outcome")
    if not answer or stated == "unknown":
        return "unknown"
    return "error" if "error" in answer or (result.get("isError") and stated != "ok") else "ok"


@dataclass
class LocalCall:
    request: Json
    ticket: str = field(default_factory=lambda: TICKET_PREFIX + secrets.token_hex(6))
    answer: Future[Json] = field(default_factory=Future)
    started_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    finished: float | None = None  # By the monotonic clock.
    is_read: bool = False  # Known once the center has handed the call over.
    is_collected: bool = False
    calls_since: list["LocalCall"] = field(default_factory=list)

    def finish(self, answer: Json) -> None:
        self.finished = time.monotonic()
        self.answer.set_result(answer)

    @property
    def progress(self) -> str:
        return progress_of(self.answer.result()) if self.answer.done() else "running"

    @property
    def is_joinable(self) -> bool:
        """Any other call outdates a finished read, and a write outdates a running one."""
        if self.is_collected or not self.is_read:
            return not self.is_collected
        if self.finished is None:
            return all(other.is_read for other in self.calls_since)
        return not self.calls_since and time.monotonic() - self.finished < FINISHED_READ_SECONDS

    def as_replay(self, answer: Json, *, keeps_structure: bool) -> Json:
        """Return the answer with a notice. Some hosts show only the structure, so that becomes text if it may."""
        started = self.started_at.isoformat(timespec="milliseconds").replace("+00:00", "Z")
        if error := answer.get("error"):
            return {"error": error | {"message": f"{REPLAY % started} {error.get('message')}"}}
        result = dict(answer["result"])
        content = list(result.get("content") or ())
        if "structuredContent" in result and not keeps_structure:
            content.append({"type": "text", "text": json.dumps(result.pop("structuredContent"), ensure_ascii=False)})
        meta = (result.get("_meta") or {}) | {"mcpcenter/replayed": started}
        return {"result": result | {"content": [{"type": "text", "text": REPLAY % started}, *content], "_meta": meta}}


class SlowCalls:
    """The latest calls that have been answered with a ticket."""

    def __init__(self) -> None:
        self._by_ticket: dict[str, LocalCall] = {}

    def with_ticket(self, ticket: object) -> LocalCall | None:
        return self._by_ticket.get(ticket) if isinstance(ticket, str) else None

    def joined_by(self, request: Json) -> LocalCall | None:
        calls = list(self._by_ticket.values())
        return next((call for call in calls if call.request == request and call.is_joinable), None)

    def begin(self, request: Json) -> LocalCall:
        call = LocalCall(request)
        for earlier in list(self._by_ticket.values()):
            if earlier.is_read and earlier.is_joinable and request["name"] != "center_continue":
                earlier.calls_since.append(call)
        return call

    def keep(self, call: LocalCall) -> None:
        self._by_ticket[call.ticket] = call
        finished = [each for each in list(self._by_ticket.values()) if each.answer.done()]
        for old in finished[:-MAX_KEPT]:
            self._by_ticket.pop(old.ticket, None)
