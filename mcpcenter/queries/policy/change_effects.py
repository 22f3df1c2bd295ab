"""This module previews a policy change: who gains or loses tools, and which past calls it decides differently."""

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
from mcpcenter.queries.audit_log.stored_calls import MAX_POSITION
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.auth.visibility import select_visible
from mcpcenter.queries.messages.decisions import format_decision
from mcpcenter.queries.policy_snapshot.snapshot import CenterSnapshot, build_facts

REPLAY_DAYS = 30
MAX_REPLAYED_CALLS = 200_000
REPLAY_BATCH_SIZE = 2000


class _LoggedCall(msgspec.Struct):
    """These are the fields of a call's closing event that are needed to decide the call again."""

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

    @property
    def follows_hold(self) -> bool:
        """Return whether this is the later run or rejection of a call that was held."""
        return self.approvers is not None or (bool(self.ticket) and self.kind == "call.refused")


@dataclass(frozen=True, slots=True)
class ChangeEffect:
    """This is what a policy change would do. It is false if the change would have no effect."""

    shifts: list[what_if.AccessChange]
    replay: what_if.ReplayResult
    is_partial: bool  # There were more calls than are replayed.

    def __bool__(self) -> bool:
        return bool(self.shifts or self.replay.different or self.replay.undecidable)

    def to_json(self) -> Json:
        """Return the effect as the API's answer to a dry run."""
        examples = [
            {
                "call": example.seq,
                "member": example.member,
                "tool": example.tool,
                "before": format_decision(example.before),
                "after": format_decision(example.after),
            }
            for example in self.replay.examples
        ]
        shifts = msgspec.to_builtins(self.shifts)
        return {"shifts": shifts, **self._counts, "summary": self.summary, "examples": examples}

    @property
    def _counts(self) -> dict[str, int]:
        return {"calls": self.replay.calls, "different": self.replay.different, "undecidable": self.replay.undecidable}

    @property
    def summary(self) -> str:
        text = _(
            "Of %(calls)d calls in the last %(days)d days, %(different)d would be decided differently, "
            "and %(undecidable)d are undecidable."
        )
        partial = _(" Only the newest were replayed.") if self.is_partial else ""
        return text % {"days": REPLAY_DAYS, **self._counts} + partial


def compute_change_effect(before: CenterSnapshot, after: CenterSnapshot, actor: Actor) -> ChangeEffect:
    """Compare two versions of the policy, and replay the recent calls that the actor may see against both."""
    if _decide_alike(before, after):
        return ChangeEffect([], what_if.ReplayResult(), is_partial=False)
    calls = _iter_past_calls(actor, before)
    replay = what_if.replay_calls(before, after, islice(calls, MAX_REPLAYED_CALLS), build_facts())
    shifts = list(what_if.find_access_changes(before, after, build_facts()))
    return ChangeEffect(shifts, replay, is_partial=next(calls, None) is not None)


def _decide_alike(before: CenterSnapshot, after: CenterSnapshot) -> bool:
    return (
        before.tools == after.tools
        and before.grants == after.grants
        and before.members == after.members
        and before.terms == after.terms
    )


def _iter_past_calls(actor: Actor, policy: CenterSnapshot) -> Iterator[what_if.PastCall]:
    """Yield the recent calls, newest first. A held call counts once: when it was made, not when it was decided."""
    bodies = select_visible(actor, Call).order_by("-seq").values_list("body", flat=True)
    decode = msgspec.json.Decoder(_LoggedCall).decode
    since = now() - timedelta(days=REPLAY_DAYS)
    below_seq = MAX_POSITION
    while batch := list(bodies.filter(seq__lt=below_seq)[:REPLAY_BATCH_SIZE]):
        for call in map(decode, batch):
            if call.at < since:
                return
            below_seq = call.seq
            if call.type and not call.follows_hold and not call.method and call.actor_id in policy.members:
                arguments = None if call.arguments_masked or call.arguments_cut else call.arguments
                caller = Caller(call.actor_id, call.token_id, call.role)
                yield what_if.PastCall(call.seq, caller, (call.type, call.server, call.tool), arguments, call.repeats)
