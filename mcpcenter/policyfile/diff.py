"""This module formats what `apply` changed, and what a dry run would mean for members, as lines of text."""

from collections.abc import Iterator

import msgspec

from mcpcenter.policy.types import Json
from mcpcenter.queries.messages.decisions import VERDICT_LABELS, format_decision
from mcpcenter.queries.messages.name_lists import format_name_list
from mcpcenter.queries.policy.change_effects import ChangeEffect


def format_changes(changes: list[Json]) -> Iterator[str]:
    """Yield a line for each event that added (+), deleted (-) or changed (~) a row."""
    for change in changes:
        if "title" not in change:
            continue
        table, _dot, verb = change["kind"].partition(".")
        before = change.get("before")
        after = change.get("after")
        if before is None:
            grade = f" ({after['grade']})" if after and after.get("grade") else ""
            yield f"+ {table} {change['title']}{grade}"
        elif after is None:
            yield f"- {table} {change['title']}"
        else:
            fields = "; ".join(f"{name}: {_to_json(before[name])} -> {_to_json(after[name])}" for name in after)
            yield f"~ {table} {change['title']}: {fields or verb}"


def _to_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def format_effect(effect: ChangeEffect) -> Iterator[str]:
    """Yield who would gain or lose which tools, and which recorded calls would be decided differently."""
    for shift in effect.shifts:
        yield f"{format_name_list(shift.members)}:"
        tools_by_verb = {
            "gain": shift.gained,
            "lose": shift.lost,
            "need more approvals for": shift.more_approvals,
            "need fewer approvals for": shift.fewer_approvals,
        }
        for verb, tools in tools_by_verb.items():
            if tools:
                yield f"  {verb} {format_name_list(tools)}"
    if effect.replay.calls:
        yield effect.summary
    for call in effect.replay.examples:
        before = VERDICT_LABELS[call.before.verdict]
        yield f"  #{call.seq} {call.member}, {call.tool}: was {before}, now {format_decision(call.after)}"
