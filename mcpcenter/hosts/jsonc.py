"""Reads JSON with comments and trailing commas, and changes one member while all else stays as typed."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

# Each pattern matches strings too, as its first group, so that it never matches inside one.
STRING = r'"(?:[^"\\\n]|\\.)*+"?'
COMMENT_PATTERN = re.compile(rf"({STRING})|//[^\r\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
TRAILING_COMMA_PATTERN = re.compile(rf"({STRING})|,(?=\s*+[\]}}])")
SEPARATOR_PATTERN = re.compile(r"[\s:,]*")
_decode_value_at = json.JSONDecoder().raw_decode


class Member(NamedTuple):
    """Locates a member of a JSON object in its text."""

    key: str
    start: int
    value_start: int
    end: int


def blank_out(text: str) -> str:
    """Replace every character but line feeds with a space."""
    return re.sub(r"[^\n]", " ", text)


def to_strict_json(text: str) -> str:
    """Return strict JSON in which everything keeps its position, so that errors and edits point into the original."""
    without_comments = _blank_out_matches(COMMENT_PATTERN, text)
    return _blank_out_matches(TRAILING_COMMA_PATTERN, without_comments)


def set_member(text: str, path: list[str], value: Any) -> str:
    """Return the text with the member at `path` set, or removed if `value` is None.

    Raise `JSONDecodeError` for a text that is not an object.
    """
    strict = to_strict_json(text)
    json.loads(strict)  # What follows relies on valid JSON.
    object_start = len(strict) - len(strict.lstrip())
    for depth, key in enumerate(path, start=1):
        members = {member.key: member for member in _list_members(strict, object_start)}
        member = members.get(key)
        if member is None:
            return text if value is None else _insert_member(text, strict, object_start, path, depth, value)
        if depth < len(path):
            object_start = member.value_start
        elif value is None:
            text = _remove_member(text, strict, object_start, member)
        else:
            text = text[: member.value_start] + _format_value(value, text, depth) + text[member.end :]
    return text


def _blank_out_matches(pattern: re.Pattern[str], text: str) -> str:
    return pattern.sub(lambda match: match[1] or blank_out(match[0]), text)


def _list_members(strict: str, object_start: int) -> Iterator[Member]:
    def skip_separators(position: int) -> int:
        separators = SEPARATOR_PATTERN.match(strict, position)
        return separators.end() if separators else position

    if strict[object_start] != "{":
        raise json.JSONDecodeError("Expecting an object", strict, object_start)
    start = skip_separators(object_start + 1)
    while strict[start] != "}":
        key, key_end = _decode_value_at(strict, start)
        value_start = skip_separators(key_end)
        _value, end = _decode_value_at(strict, value_start)
        yield Member(key, start, value_start, end)
        start = skip_separators(end)


def _insert_member(text: str, strict: str, object_start: int, path: list[str], depth: int, value: Any) -> str:
    """Add the part of `path` from `depth` on. It becomes the object's first member, which needs no comma before it."""
    for key in reversed(path[depth:]):
        value = {key: value}
    member = f"{_format_line_break(text, depth)}{json.dumps(path[depth - 1])}: {_format_value(value, text, depth)}"
    has_members = any(_list_members(strict, object_start))
    ending = "," if has_members else _format_line_break(text, depth - 1)
    return text[: object_start + 1] + member + ending + text[object_start + 1 :]


def _remove_member(text: str, strict: str, object_start: int, member: Member) -> str:
    """Remove a member with the comma after it or else before it, and keep the comments around it."""
    without_comments = _blank_out_matches(COMMENT_PATTERN, text)
    start = len(text[: member.start].rstrip(" \t"))
    if without_comments[member.end :].lstrip().startswith(","):
        comma = without_comments.index(",", member.end)
        return text[:start] + text[member.end : comma] + text[comma + 1 :]
    if next(_list_members(strict, object_start)) != member:
        comma = without_comments.rindex(",", 0, member.start)
        return text[:comma] + text[comma + 1 : start] + text[member.end :]
    return text[:start] + text[member.end :]


def _detect_indent(text: str) -> str:
    match = re.search(r'\n([ \t]+)"', text)
    return match[1] if match else "  "


def _format_line_break(text: str, depth: int) -> str:
    """Return a line break, and the indentation for `depth`, in the style of `text`."""
    line_ending = "\r\n" if "\r\n" in text else "\n"
    return line_ending + _detect_indent(text) * depth


def _format_value(value: Any, text: str, depth: int) -> str:
    """Return a value as JSON, indented for `depth` in the style of `text`."""
    formatted = json.dumps(value, indent=_detect_indent(text), ensure_ascii=False)
    return formatted.replace("\n", _format_line_break(text, depth))
