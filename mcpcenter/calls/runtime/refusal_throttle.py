"""Records refusals in such a way that a loop or a flood of them cannot fill the log."""

from collections import Counter
from collections.abc import Hashable
from contextlib import suppress

from audit.log import Entry
from mcpcenter.calls.runtime.audit_writer import AuditWriter
from mcpcenter.calls.runtime.batch_commit import LogUnavailable
from mcpcenter.policy.decision import ReasonCode
from mcpcenter.policy.types import Json

MAX_EVENTS_PER_MEMBER = 60  # Between two flushes, which are a minute apart.
IDENTIFYING_FIELDS = ("actor_id", "token_id", "source", "reason", "name", "arguments_digest")
OVERFLOW_FIELDS = ("actor", "actor_id", "token", "token_id", "door", "decision", "reason", "details", "outcome")


class RefusalThrottle:
    """Writes the first of each refusal at once, and its repeats as one event with a count when it is flushed."""

    def __init__(self, audit: AuditWriter) -> None:
        self._audit = audit
        self._first_events: dict[Hashable, tuple[str, Json]] = {}
        self._repeats: Counter[Hashable] = Counter()
        self._written_by_member: Counter[int | None] = Counter()

    async def record(self, kind: str, fields: Json) -> None:
        """Write the event of a refusal, or count it if it is a repeat or its member has had too many."""
        member_id = fields.get("actor_id")
        key: Hashable = tuple(map(fields.get, IDENTIFYING_FIELDS))
        if fields["reason"] in (
            ReasonCode.RATE_LIMITED,
            ReasonCode.OVER_BUDGET,
        ):  # Whatever is asked, it is the same refusal.
            key = (member_id, fields["limit"])
        if key in self._first_events:
            self._repeats[key] += 1
        elif self._written_by_member[member_id] < MAX_EVENTS_PER_MEMBER:
            self._written_by_member[member_id] += 1
            self._first_events[key] = kind, fields
            with suppress(LogUnavailable):
                await self._audit.append(Entry(kind, fields))
        else:
            key = (member_id, fields.get("token_id"), fields["reason"])
            shared_fields = {name: fields[name] for name in OVERFLOW_FIELDS if name in fields}
            self._first_events.setdefault(key, (kind, shared_fields))
            self._repeats[key] += 1

    async def flush(self) -> None:
        """Write the counts of the repeats, and start counting anew."""
        for key, count in self._repeats.items():
            kind, fields = self._first_events[key]
            self._audit.append_soon(Entry(kind, fields | {"repeats": count}))
        self._first_events.clear()
        self._repeats.clear()
        self._written_by_member.clear()
