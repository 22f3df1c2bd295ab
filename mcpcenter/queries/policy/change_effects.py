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
from mcpcenter.policy.types import Json, ToolKind
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.auth.visibility import select_visible
from mcpcenter.queries.messages import format_decision
from mcpcenter.queries.policy_snapshot.snapshot import CenterSnapshot, build_facts

REPLAY_DAYS = 30
MAX_REPLAYED_CALLS = 200_000
REPLAY_BATCH_SIZE = 2000
COUNT_FIELDS = ("calls", "different", "undecidable")


class _Recorded(msgspec.Struct):
    seq: int
    at: datetime
    kind: str
    actor_id: int = 0
    token_id: int | None = None
    role: str | None = None
    type: ToolKind | None = None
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
class ChangeEffect:
    shifts: list[what_if.AccessChange]
    replay: what_if.ReplayResult
    is_partial: bool  # There were more calls than are replayed.

    def __bool__(self) -> bool:
        return bool(self.shifts or self.replay.different or self.replay.undecidable)

    def to_json(self) -> Json:
        examples = [
            {
                "call": each.seq,
                "member": each.member,
                "tool": each.tool,
                "before": format_decision(each.before),
                "after": format_decision(each.after),
            }
            for each in self.replay.examples
        ]
        counts = {key: getattr(self.replay, key) for key in COUNT_FIELDS}
        return {"shifts": msgspec.to_builtins(self.shifts), **counts, "summary": self.summary, "examples": examples}

    @property
    def summary(self) -> str:
        text = _(
            "Of %(calls)d calls in the last %(days)d days, %(different)d would be decided differently, "
            "and %(undecidable)d are undecidable."
        )
        partial = _(" Only the newest were replayed.") if self.is_partial else ""
        return text % {"days": REPLAY_DAYS, **{key: getattr(self.replay, key) for key in COUNT_FIELDS}} + partial


def compute_change_effect(before: CenterSnapshot, after: CenterSnapshot, actor: Actor) -> ChangeEffect:
    if all(getattr(before, part) == getattr(after, part) for part in ("tools", "grants", "members", "terms")):
        return ChangeEffect([], what_if.ReplayResult(), is_partial=False)
    calls = _past_calls(actor, before)
    replay = what_if.replay_calls(before, after, islice(calls, MAX_REPLAYED_CALLS), build_facts())
    return ChangeEffect(
        list(what_if.find_access_changes(before, after, build_facts())), replay, next(calls, None) is not None
    )


def _past_calls(actor: Actor, policy: CenterSnapshot) -> Iterator[what_if.PastCall]:
    """Newest first, and each once: a held call counts when it was asked, not again when it ran or was rejected."""
    bodies = select_visible(actor, Call).order_by("-seq").values_list("body", flat=True)
    decode, since, below = msgspec.json.Decoder(_Recorded).decode, now() - timedelta(days=REPLAY_DAYS), 2**62
    while page := list(bodies.filter(seq__lt=below)[:REPLAY_BATCH_SIZE]):
        for call in map(decode, page):
            if call.at < since:
                return
            below = call.seq
            is_sequel = call.approvers is not None or (call.ticket and call.kind == "call.refused")
            if call.type and not is_sequel and not call.method and call.actor_id in policy.members:
                arguments = None if call.arguments_masked or call.arguments_cut else call.arguments
                caller = Caller(call.actor_id, call.token_id, call.role)
                yield what_if.PastCall(call.seq, caller, (call.type, call.server, call.tool), arguments, call.repeats)
