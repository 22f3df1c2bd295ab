"""Recording refusals so that a loop or a flood cannot fill the log."""

from collections import Counter
from collections.abc import Hashable
from contextlib import suppress

from audit.log import Entry
from mcpcenter.calls.runtime.audit_writer import Recorder
from mcpcenter.calls.runtime.batch_commit import LogUnavailable
from mcpcenter.policy.decision import Code
from mcpcenter.policy.words import Json

MOST_PER_MINUTE = 60
KEPT_WHEN_COUNTED = ("actor", "actor_id", "token", "token_id", "door", "decision", "reason", "details", "outcome")


class Refusals:
    """The first of each refusal in a minute is stored. Its repeats become one event with a count."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._first: dict[Hashable, tuple[str, Json]] = {}
        self._repeats: Counter[Hashable] = Counter()
        self._stored: Counter[int | None] = Counter()

    async def record(self, kind: str, fields: Json) -> None:
        member = fields.get("actor_id")
        key: Hashable = (member, *map(fields.get, ("token_id", "source", "reason", "name", "arguments_digest")))
        if fields["reason"] in (Code.RATE_LIMITED, Code.OVER_BUDGET):  # Whatever is asked, it is the same refusal.
            key = (member, fields["limit"])
        if key not in self._first and self._stored[member] < MOST_PER_MINUTE:
            self._stored[member] += 1
            self._first[key] = kind, fields
            with suppress(LogUnavailable):
                await self._recorder.append(Entry(kind, fields))
            return
        if key not in self._first:
            key = (member, fields.get("token_id"), fields["reason"])
            self._first.setdefault(key, (kind, {name: fields[name] for name in KEPT_WHEN_COUNTED if name in fields}))
        self._repeats[key] += 1

    def end_minute(self) -> None:
        for key, count in self._repeats.items():
            kind, fields = self._first[key]
            self._recorder.append_soon(Entry(kind, fields | {"repeats": count}))
        self._first, self._repeats, self._stored = {}, Counter(), Counter()
