"""Recorded changes, as lines for a person."""

from collections.abc import Iterator

import msgspec

from mcpcenter.policy.types import Json
from mcpcenter.queries.messages.decisions import VERDICT_LABELS, format_decision
from mcpcenter.queries.messages.name_lists import format_name_list
from mcpcenter.queries.policy.change_effects import ChangeEffect


def _shown(value: object) -> str:
    return msgspec.json.encode(value).decode()


def format_changes(changes: list[Json]) -> Iterator[str]:
    for change in changes:
        if "title" not in change:
            continue
        table, _dot, verb = change["kind"].partition(".")
        before, after = change.get("before"), change.get("after")
        if before is None:
            yield f"+ {table} {change['title']}" + (f" ({after['grade']})" if after and after.get("grade") else "")
        elif after is None:
            yield f"- {table} {change['title']}"
        else:
            fields = "; ".join(f"{name}: {_shown(before[name])} -> {_shown(after[name])}" for name in after)
            yield f"~ {table} {change['title']}: {fields or verb}"


def format_effect(effect: ChangeEffect) -> Iterator[str]:
    for shift in effect.shifts:
        yield f"{format_name_list(shift.members)}:"
        moves = {"gain": shift.gained, "lose": shift.lost}
        moves |= {"need more approvals for": shift.more_approvals, "need fewer approvals for": shift.fewer_approvals}
        yield from (f"  {verb} {format_name_list(tools)}" for verb, tools in moves.items() if tools)
    if effect.replay.calls:
        yield effect.summary
    for each in effect.replay.examples:
        was, now = VERDICT_LABELS[each.before.verdict], format_decision(each.after)
        yield f"  #{each.seq} {each.member}, {each.tool}: was {was}, now {now}"
