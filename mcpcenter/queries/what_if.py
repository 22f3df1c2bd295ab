"""The effect of a change that has not been made."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice
from typing import Any

import msgspec
from django.utils.timezone import now
from django.utils.translation import gettext as _

from mcpcenter.models import Call
from mcpcenter.policy import what_if
from mcpcenter.policy.decision import Caller
from mcpcenter.policy.words import Json, Kind
from mcpcenter.queries.access import visible
from mcpcenter.queries.actor import Actor
from mcpcenter.queries.snapshot import Snapshot, facts
from mcpcenter.queries.wording import decision_text

DAYS = 30
MOST_CALLS = 200_000
PAGE = 2000
COUNTS = ("calls", "different", "undecidable")


class _Recorded(msgspec.Struct):
    seq: int
    at: datetime
    kind: str
    actor_id: int = 0
    token_id: int | None = None
    role: str | None = None
    type: Kind | None = None
    server: str = ""
    tool: str = ""
    method: str | None = None
    ticket: str | None = None
    approvers: list[str] | None = None
    arguments: Any = None
    arguments_masked: bool = False
    arguments_cut: bool = False
    repeats: int = 1


@dataclass(frozen=True, slots=True)
class Effect:
    shifts: list[what_if.Shift]
    replay: what_if.Replay
    is_partial: bool  # There were more calls than are replayed.

    def __bool__(self) -> bool:
        return bool(self.shifts or self.replay.different or self.replay.undecidable)

    def described(self) -> Json:
        examples = [
            {
                "call": each.seq,
                "member": each.member,
                "tool": each.tool,
                "before": decision_text(each.before),
                "after": decision_text(each.after),
            }
            for each in self.replay.examples
        ]
        counts = {key: getattr(self.replay, key) for key in COUNTS}
        return {"shifts": msgspec.to_builtins(self.shifts), **counts, "summary": self.summary, "examples": examples}

    @property
    def summary(self) -> str:
        text = _(
            "Of %(calls)d calls in the last %(days)d days, %(different)d would be decided differently, "
            "and %(undecidable)d are undecidable."
        )
        partial = _(" Only the newest were replayed.") if self.is_partial else ""
        return text % {"days": DAYS, **{key: getattr(self.replay, key) for key in COUNTS}} + partial


def effect_of(before: Snapshot, after: Snapshot, actor: Actor) -> Effect:
    if all(getattr(before, part) == getattr(after, part) for part in ("tools", "grants", "members", "terms")):
        return Effect([], what_if.Replay(), is_partial=False)
    calls = _past_calls(actor, before)
    replay = what_if.replay(before, after, islice(calls, MOST_CALLS), facts())
    return Effect(list(what_if.shifts(before, after, facts())), replay, next(calls, None) is not None)


def _past_calls(actor: Actor, policy: Snapshot) -> Iterator[what_if.PastCall]:
    """Newest first, and each once: a held call counts when it was asked, not again when it ran or was rejected."""
    bodies = visible(actor, Call).order_by("-seq").values_list("body", flat=True)
    decode, since, below = msgspec.json.Decoder(_Recorded).decode, now() - timedelta(days=DAYS), 2**62
    while page := list(bodies.filter(seq__lt=below)[:PAGE]):
        for call in map(decode, page):
            if call.at < since:
                return
            below = call.seq
            is_sequel = call.approvers is not None or (call.ticket and call.kind == "call.refused")
            if call.type and not is_sequel and not call.method and call.actor_id in policy.members:
                arguments = None if call.arguments_masked or call.arguments_cut else call.arguments
                caller = Caller(call.actor_id, call.token_id, call.role)
                yield what_if.PastCall(call.seq, caller, (call.type, call.server, call.tool), arguments, call.repeats)
