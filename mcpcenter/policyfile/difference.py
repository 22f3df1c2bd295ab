"""Recorded changes, as lines for a person."""

from collections.abc import Iterator

import msgspec

from mcpcenter.policy.words import Json


def _shown(value: object) -> str:
    return msgspec.json.encode(value).decode()


def describe(changes: list[Json]) -> Iterator[str]:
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
