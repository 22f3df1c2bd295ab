"""This module cuts a long result into pages without losing any of it."""

import operator
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from mcpcenter.policy.types import Json

UNLIMITED = sys.maxsize
BREAKS = ("\n", "},", "],", "。", " ")  # A line, a row, a sentence, a word.
BYTES_AROUND_A_PART = 48
LINES_AROUND_A_PART = 2
# How a page's notice begins in every language: the center's name, the length in all, and the page's number.
PAGE_NOTICE = re.compile(r"\[MCP Center[:：][^\]\d]{0,8}\d+[^\]\d]{1,48}\d")


class TextSize(NamedTuple):
    """This is an amount of text, in each of the units by which hosts limit it."""

    characters: int = UNLIMITED
    bytes: int = UNLIMITED
    lines: int = UNLIMITED
    json_bytes: int = UNLIMITED  # With quotes, backslashes and line breaks escaped.

    def minus(self, other: "TextSize") -> "TextSize":
        return TextSize(*map(operator.sub, self, other))

    def can_hold(self, other: "TextSize") -> bool:
        return all(map(operator.ge, self, other))


def measure_texts(texts: list[str]) -> TextSize:
    """Measure texts that are each a part of one result. Hosts put a separator or a label around each part."""
    return TextSize(
        characters=sum(map(len, texts)),
        bytes=sum(len(text.encode()) + BYTES_AROUND_A_PART for text in texts),
        lines=sum(text.count("\n") + LINES_AROUND_A_PART for text in texts),
        json_bytes=sum(len(msgspec.json.encode(text)) + BYTES_AROUND_A_PART for text in texts),
    )


def get_part_text(part: Any) -> str | None:
    """Return the text of one part of a result, or None if the part is not text."""
    match part:
        case {"type": "text", "text": str(text)} | {"type": "resource", "resource": {"text": str(text)}}:
            return text
    return None


def list_part_texts(parts: list[Any]) -> list[str]:
    return [text for part in parts if (text := get_part_text(part)) is not None]


def count_characters(parts: list[Any]) -> int:
    return sum(map(len, list_part_texts(parts)))


def _replace_text(part: Json, text: str) -> Json:
    if part["type"] == "text":
        return part | {"text": text}
    return part | {"resource": part["resource"] | {"text": text}}


def move_structure_to_text(result: Json) -> Json:
    """Return the result without `structuredContent`, which is added as text unless the content has all of it."""
    if "structuredContent" not in result:
        return result
    parts = list(result.get("content") or ())
    structured = result["structuredContent"]
    if structured is not None and not _repeats_content(structured, parts):
        parts.append({"type": "text", "text": msgspec.json.encode(structured).decode()})
    return {key: value for key, value in result.items() if key != "structuredContent"} | {"content": parts}


def _repeats_content(structured: Any, parts: list[Any]) -> bool:
    """Return whether the content already has the structured result.

    Servers' SDKs give the same data twice: as JSON text, or wrapped under one key such as `result`.
    """
    texts = list_part_texts(parts)
    forms: list[Any] = [*texts, texts, *parts, parts]
    with suppress(ValueError, RecursionError):
        parsed = [msgspec.json.decode(text) for text in texts]
        forms += [parsed, *parsed]
    wrapped = list(structured.values()) if isinstance(structured, dict) and len(structured) == 1 else []
    return any(value in forms for value in (structured, *wrapped))


def paginate(parts: list[Any], size: TextSize) -> list[list[Any]]:
    """Divide content among pages of that size. Each part keeps its other fields, and what is not text is on page 1."""
    pages: list[list[Any]] = [[]]
    room = size
    for part in parts:
        text = get_part_text(part)
        if text is None:
            pages[0].append(part)
            continue
        is_half_empty = all(left > whole // 2 for left, whole in zip(room, size, strict=True))
        for piece in _split_text(text, room if is_half_empty else size, size):
            needed = measure_texts([piece])
            if not room.can_hold(needed):
                pages.append([])
                room = size
            pages[-1].append(_replace_text(part, piece))
            room = room.minus(needed)
    return pages


def _split_text(text: str, room: TextSize, size: TextSize) -> Iterator[str]:
    """Cut a text at natural breaks. The first piece fits `room`, and each later one `size`."""
    start = 0
    while True:
        end = start + _find_fitting_length(text, start, room)
        if end >= len(text):
            break
        earliest = start + (end - start) // 4
        end = _find_break(text, earliest, end)
        yield text[start:end]
        start = end
        room = size
    yield text[start:]


def _find_break(text: str, earliest: int, latest: int) -> int:
    """Return the position after the best break between the two positions, or `latest` if there is none."""
    for mark in BREAKS:
        position = text.rfind(mark, earliest, latest)
        if position >= 0:
            return position + len(mark)
    return latest


def _find_fitting_length(text: str, start: int, room: TextSize) -> int:
    """Return how many characters from `start` on fit the room, and at least one."""
    length = min(len(text) - start, room.characters, room.bytes)
    while length > 1:
        needed = measure_texts([text[start : start + length]])
        if room.can_hold(needed):
            break
        share = min(left / amount for left, amount in zip(room, needed, strict=True))
        length = min(int(length * share), length - 1)
    return max(length, 1)


def skip_characters(parts: list[Any], offset: int) -> list[Any]:
    """Return the text parts without their first `offset` characters."""
    rest = []
    for part in parts:
        if (text := get_part_text(part)) is not None:
            if offset < len(text):
                rest.append(_replace_text(part, text[offset:]))
            offset = max(offset - len(text), 0)
    return rest
