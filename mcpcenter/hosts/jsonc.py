"""JSON with comments and trailing commas: reading it, and changing one member while all else stays as typed."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

STRING = r'"(?:[^"\\\n]|\\.)*+"?'
COMMENT = re.compile(rf"({STRING})|//[^\r\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
TRAILING_COMMA = re.compile(rf"({STRING})|,(?=\s*+[\]}}])")
GAP = re.compile(r"[\s:,]*")
_value_at = json.JSONDecoder().raw_decode


class Member(NamedTuple):
    key: str
    start: int
    value_start: int
    end: int


def blank_out(text: str) -> str:
    return re.sub(r"[^\n]", " ", text)


def to_strict_json(text: str) -> str:
    """Strict JSON in which everything keeps its place, so that errors and edits point into the original."""
    for extra in (COMMENT, TRAILING_COMMA):
        text = extra.sub(lambda found: found[1] or blank_out(found[0]), text)
    return text


def _members(plain: str, opening: int) -> Iterator[Member]:
    def skip(at: int) -> int:
        return gap.end() if (gap := GAP.match(plain, at)) else at

    if plain[opening] != "{":
        raise json.JSONDecodeError("Expecting an object", plain, opening)
    start = skip(opening + 1)
    while plain[start] != "}":
        key, after_key = _value_at(plain, start)
        end = _value_at(plain, skip(after_key))[1]
        yield Member(key, start, skip(after_key), end)
        start = skip(end)


def set_member(text: str, path: list[str], value: Any) -> str:
    """None removes it. Raises JSONDecodeError for a text that is not an object."""
    plain = to_strict_json(text)
    json.loads(plain)
    opening, depth = len(plain) - len(plain.lstrip()), 1
    while found := {member.key: member for member in _members(plain, opening)}.get(path[depth - 1]):
        if depth == len(path):
            if value is None:
                return _without(text, plain, opening, found)
            return text[: found.value_start] + _written(value, text, depth) + text[found.end :]
        opening, depth = found.value_start, depth + 1
    if value is None:
        return text
    for key in reversed(path[depth:]):
        value = {key: value}
    # As the first member, which needs no comma before it.
    closing = "," if any(_members(plain, opening)) else _line(text, depth - 1)
    added = f"{_line(text, depth)}{json.dumps(path[depth - 1])}: {_written(value, text, depth)}{closing}"
    return text[: opening + 1] + added + text[opening + 1 :]


def _without(text: str, plain: str, opening: int, gone: Member) -> str:
    uncommented = COMMENT.sub(lambda found: found[1] or blank_out(found[0]), text)
    start = len(text[: gone.start].rstrip(" \t"))
    if uncommented[gone.end :].lstrip().startswith(","):
        comma = uncommented.index(",", gone.end)
        return text[:start] + text[gone.end : comma] + text[comma + 1 :]
    if next(_members(plain, opening)) != gone:
        comma = uncommented.rindex(",", 0, gone.start)
        return text[:comma] + text[comma + 1 : start] + text[gone.end :]
    return text[:start] + text[gone.end :]


def _indent(text: str) -> str:
    return found[1] if (found := re.search(r'\n([ \t]+)"', text)) else "  "


def _line(text: str, depth: int) -> str:
    return ("\r\n" if "\r\n" in text else "\n") + _indent(text) * depth


def _written(value: Any, text: str, depth: int) -> str:
    return json.dumps(value, indent=_indent(text), ensure_ascii=False).replace("\n", _line(text, depth))
