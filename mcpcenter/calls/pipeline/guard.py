"""Guarding a server's answer: masks, the cap on images, and the mark on text that reads as instructions."""

from dataclasses import dataclass
from typing import Any

import msgspec

from mcpcenter.calls.pipeline.notices import IMAGES_REMOVED_KEY, MASKED_KEY, OUTCOME_KEY, SUSPECT_KEY, UNSTRUCTURED_KEY
from mcpcenter.calls.pipeline.result_pages import ResultPage
from mcpcenter.policy import paging
from mcpcenter.policy.limits import BYTES_PER_TOKEN, TOKENS_PER_IMAGE
from mcpcenter.policy.masking import Masker
from mcpcenter.policy.snapshot import Server, Tool
from mcpcenter.policy.suspicion import suspect_phrase
from mcpcenter.policy.words import Json, Kind, Outcome

FROM_SERVER_KEY = "mcpcenter/from_server"
ENVELOPE_BYTES = len(b'{"result":}')


@dataclass(slots=True)
class Guarded:
    masked: Json  # The answer as the server sent it, but for the masks.
    whole: ResultPage  # The answer for the caller, before paging.
    fields: Json  # For the closing event.


def guard(answer: Json, tool: Tool, masker: Masker, *, is_step: bool = False) -> Guarded:
    """A step's result keeps its structure and gets no notice, since only its skill's output reaches a model."""
    encoded = msgspec.json.encode(answer)
    masked = masker.message(answer, encoded)
    fields: Json = {"result_size": len(encoded) - ENVELOPE_BYTES}
    notes: Json = {}
    if masked is not answer:
        fields["result_masked"] = notes[MASKED_KEY] = True
    if phrase := suspect_phrase(encoded):
        fields["suspect"] = masker.text(phrase)
        if tool.kind is not Kind.PROMPT:  # A prompt is instructions by nature, and its user has asked for them.
            notes[SUSPECT_KEY] = True
    fields["result_tokens"] = estimated_tokens(answer, fields["result_size"])
    if "error" in masked:
        return Guarded(masked, ResultPage(error=masked["error"], notes={} if is_step else notes), fields)

    result = _without_our_keys(masked["result"])
    if tool.kind is Kind.TOOL:
        if removed := _images_over_limit(result, tool.server):
            fields["images_removed"] = notes[IMAGES_REMOVED_KEY] = len(removed)
            if tool.max_result_chars and not is_step:
                # The structure may repeat the images, so it is compared with the content while that has them.
                result = paging.structure_as_text(result)
            result = _without(removed, result)
            fields["result_tokens"] -= len(removed) * TOKENS_PER_IMAGE
        if notes and "content" not in result:
            result = result | {"content": []}
    if is_step:  # The server's own `_meta` is left out, or it could pass for the center's.
        meta = {MASKED_KEY: True} if MASKED_KEY in notes else {}
        return Guarded(masked, ResultPage(result | {"_meta": meta}), fields)
    if MASKED_KEY in notes and _breaks_listed_schema(result, tool):
        # Clients accept a result without the promised structure only if it is an error.
        result = paging.structure_as_text(result) | {"isError": True}
        notes |= {UNSTRUCTURED_KEY: True, OUTCOME_KEY: Outcome.OK}
    return Guarded(masked, ResultPage(result, notes=notes), fields)


def _without_our_keys(result: Json) -> Json:
    """Move the server's own `mcpcenter/` keys aside, or a program would take them for the center's word."""
    meta = result.get("_meta")
    if not isinstance(meta, dict) or not (ours := {key: meta[key] for key in meta if key.startswith("mcpcenter/")}):
        return result
    return result | {"_meta": {key: meta[key] for key in meta if key not in ours} | {FROM_SERVER_KEY: ours}}


def estimated_tokens(answer: Json, size: int | None = None) -> int:
    """Return how many of a model's tokens an answer takes. Pass the size of its JSON if that is known."""
    images = _images(answer.get("result") or {})
    size = len(msgspec.json.encode(answer)) - ENVELOPE_BYTES if size is None else size
    return (size - sum(len(image["data"]) for image in images)) // BYTES_PER_TOKEN + len(images) * TOKENS_PER_IMAGE


def _images(result: Json) -> list[Json]:
    parts = result.get("content")
    return [
        part
        for part in (parts if isinstance(parts, list) else ())
        if isinstance(part, dict) and part.get("type") == "image" and isinstance(part.get("data"), str)
    ]


def _images_over_limit(result: Json, server: Server) -> list[Json]:
    removed: list[Json] = []
    for seen, image in enumerate(_images(result)):
        if seen - len(removed) >= server.max_images or len(image["data"]) * 3 / 4 > server.max_image_kib * 1024:
            removed.append(image)
    return removed


def _without(removed: list[Any], result: Json) -> Json:
    gone = set(map(id, removed))
    return result | {"content": [part for part in result["content"] if id(part) not in gone]}


def _breaks_listed_schema(result: Json, tool: Tool) -> bool:
    if not tool.lists_output_schema or result.get("isError") or not isinstance(result.get("content"), list):
        return False
    return "structuredContent" in result and not tool.definition.fits_output(result["structuredContent"])
