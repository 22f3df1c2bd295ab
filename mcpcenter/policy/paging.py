"""Cutting a long result into pages, with nothing lost."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from mcpcenter.policy.words import Json

ROOM_FOR_NOTICE = 400
BREAKS = ("\n", "},", "],", "。", " ")  # A line, a row, a sentence, a word.


def text_of(part: Any) -> str | None:
    match part:
        case {"type": "text", "text": str(text)} | {"type": "resource", "resource": {"text": str(text)}}:
            return text
    return None


def _with_text(part: Json, text: str) -> Json:
    return part | ({"text": text} if part["type"] == "text" else {"resource": part["resource"] | {"text": text}})


def length_of(parts: list[Any]) -> int:
    return sum(len(text_of(part) or "") for part in parts)


def structure_as_text(result: Json) -> Json:
    """Without `structuredContent`, which is added to the text unless the text has all of it already."""
    parts, structured = list(result.get("content") or ()), result["structuredContent"]
    texts = [text for part in parts if (text := text_of(part)) is not None]
    said: list[Any] = [*texts, texts]
    with suppress(ValueError, RecursionError):
        parsed = [msgspec.json.decode(text) for text in texts]
        said += [parsed, *parsed]
    wrapped = list(structured.values()) if isinstance(structured, dict) and len(structured) == 1 else []
    if not any(form in said for form in (structured, *wrapped)):
        parts.append({"type": "text", "text": msgspec.json.encode(structured).decode()})
    return {key: value for key, value in result.items() if key != "structuredContent"} | {"content": parts}


def paginate(parts: list[Any], limit: int) -> list[list[Any]]:
    """Each part keeps its other fields. What is not text stays on the first page."""
    size = max(limit - ROOM_FOR_NOTICE, limit // 2)
    pages: list[list[Any]] = [[]]
    room = size
    for part in parts:
        text = text_of(part)
        if text is None:
            pages[0].append(part)
            continue
        for piece in _pieces(text, room if room > size // 2 else size, size):
            if len(piece) > room:
                pages.append([])
                room = size
            pages[-1].append(_with_text(part, piece))
            room -= len(piece)
    return pages


def _pieces(text: str, room: int, size: int) -> Iterator[str]:
    start = 0
    while len(text) - start > room:
        end = start + room
        breaks = ((text.rfind(mark, start + room // 4, end), len(mark)) for mark in BREAKS)
        end = next((at + width for at, width in breaks if at >= 0), end)
        yield text[start:end]
        start, room = end, size
    yield text[start:]
