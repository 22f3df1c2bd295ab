"""Keeps the calls to a local server that outlast their host's wait.

A repeated call joins such a call by the same rules as in the center.
"""

import json
import secrets
import time
from concurrent.futures import Future
from dataclasses import dataclass, field
from datetime import UTC, datetime

from mcpcenter.hosts.config_format import Json

CONTINUE_TOOL = "center_continue"
WAIT_SECONDS = 25  # This is longer than the center's own wait, and shorter than hosts'.
JOIN_FINISHED_READ_SECONDS = 30
MAX_FINISHED_CALLS = 100
TICKET_PREFIX = "local-"
REPLAY_NOTICE = (
    "[MCP Center: this is a replay. The call was not sent again, and this answer is that of an identical "
    "call that started at %s. Once you have its result, repeating the call runs it anew.]"
)


def classify_answer(answer: Json) -> str:
    """Return "ok", "error" or "unknown" for an answer. An empty one means that the server gave none."""
    result = answer.get("result", {})
    stated_outcome = (result.get("_meta") or {}).get("mcpcenter/outcome")
    if not answer or stated_outcome == "unknown":
        return "unknown"
    if "error" in answer or (result.get("isError") and stated_outcome != "ok"):
        return "error"
    return "ok"


@dataclass
class LocalCall:
    """Tracks one tool call to a local server, from its start until the host has its answer."""

    request: Json
    ticket: str = field(default_factory=lambda: TICKET_PREFIX + secrets.token_hex(6))
    answer: Future[Json] = field(default_factory=Future)
    started_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    finished_at: float | None = None  # This is by the monotonic clock.
    is_read: bool = False  # Whether the tool only reads, which is known once the center has handed the call over.
    is_collected: bool = False
    later_calls: list["LocalCall"] = field(default_factory=list)

    def finish(self, answer: Json) -> None:
        self.finished_at = time.monotonic()
        self.answer.set_result(answer)

    @property
    def outcome(self) -> str:
        return classify_answer(self.answer.result()) if self.answer.done() else "running"

    @property
    def is_joinable(self) -> bool:
        """Return whether an identical call gets this call's answer instead of running.

        Any later call outdates a finished read, and a later write outdates a running one.
        """
        if self.is_collected:
            return False
        if not self.is_read:
            return True
        if self.finished_at is None:
            return all(call.is_read for call in self.later_calls)
        return not self.later_calls and time.monotonic() - self.finished_at < JOIN_FINISHED_READ_SECONDS

    def mark_as_replay(self, answer: Json, *, keeps_structure: bool) -> Json:
        """Return the answer with a notice. Some hosts show only the structure, so that becomes text if it may."""
        started_at = self.started_at.isoformat(timespec="milliseconds").replace("+00:00", "Z")
        notice = REPLAY_NOTICE % started_at
        if error := answer.get("error"):
            return {"error": error | {"message": f"{notice} {error.get('message')}"}}
        result = dict(answer["result"])
        content = [{"type": "text", "text": notice}, *(result.get("content") or ())]
        if "structuredContent" in result and not keeps_structure:
            structure = result.pop("structuredContent")
            content.append({"type": "text", "text": json.dumps(structure, ensure_ascii=False)})
        meta = (result.get("_meta") or {}) | {"mcpcenter/replayed": started_at}
        return {"result": result | {"content": content, "_meta": meta}}


class SlowCalls:
    """Keeps the latest calls that were answered with a ticket. Several threads use them, so loops take a copy."""

    def __init__(self) -> None:
        self._by_ticket: dict[str, LocalCall] = {}

    def find_by_ticket(self, ticket: object) -> LocalCall | None:
        return self._by_ticket.get(ticket) if isinstance(ticket, str) else None

    def find_joinable(self, request: Json) -> LocalCall | None:
        """Return the identical earlier call whose answer this request should get, if there is one."""
        calls = list(self._by_ticket.values())
        return next((call for call in calls if call.request == request and call.is_joinable), None)

    def create_call(self, request: Json) -> LocalCall:
        """Return a new call, and tell the earlier reads that it may outdate."""
        call = LocalCall(request)
        if request["name"] != CONTINUE_TOOL:
            for earlier in list(self._by_ticket.values()):
                if earlier.is_read and earlier.is_joinable:
                    earlier.later_calls.append(call)
        return call

    def wait(self, call: LocalCall) -> Json | None:
        """Return a call's answer. If that takes too long, keep the call under its ticket and return None."""
        try:
            answer = call.answer.result(WAIT_SECONDS)
        except TimeoutError:
            self._add(call)
            return None
        call.is_collected = True
        return answer

    def _add(self, call: LocalCall) -> None:
        """Keep a call under its ticket, and forget the oldest finished calls beyond the limit."""
        self._by_ticket[call.ticket] = call
        finished = [kept for kept in list(self._by_ticket.values()) if kept.answer.done()]
        for old in finished[:-MAX_FINISHED_CALLS]:
            self._by_ticket.pop(old.ticket, None)
