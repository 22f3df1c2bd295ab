"""Guards a server's answer: masks secrets and personal data, limits images, and marks suspected prompt injection."""

from dataclasses import dataclass

import msgspec

from mcpcenter.calls.pipeline.notices import IMAGES_REMOVED_KEY, MASKED_KEY, OUTCOME_KEY, SUSPECT_KEY, UNSTRUCTURED_KEY
from mcpcenter.calls.pipeline.result_pages import ResultPage
from mcpcenter.policy.masks.masker import Masker
from mcpcenter.policy.results import paging
from mcpcenter.policy.results.injection import find_injection_phrase
from mcpcenter.policy.results.token_estimate import ENVELOPE_BYTES, TOKENS_PER_IMAGE, estimate_tokens, list_images
from mcpcenter.policy.snapshot import Server, Tool
from mcpcenter.policy.types import Json, Outcome, ToolKind

FROM_SERVER_KEY = "mcpcenter/from_server"


@dataclass(slots=True)
class GuardReport:
    """Says what the guards found in an answer."""

    size: int  # Of the answer as the server sent it, as JSON.
    tokens: int
    is_masked: bool
    suspect_phrase: str = ""  # Text that reads as instructions to the model.
    images_removed: int = 0


@dataclass(slots=True)
class GuardedAnswer:
    """Holds an answer that has passed the guards."""

    masked: Json  # As the server sent it, but for the masks.
    for_caller: ResultPage  # Whole, before paging.
    report: GuardReport


def guard_answer(answer: Json, tool: Tool, masker: Masker, *, is_step: bool = False) -> GuardedAnswer:
    """Guard an answer. A step's keeps its structure and gets no notice, since no model reads it."""
    encoded = msgspec.json.encode(answer)
    masked = masker.mask_message(answer, encoded)
    size = len(encoded) - ENVELOPE_BYTES
    report = GuardReport(size, estimate_tokens(answer, size), is_masked=masked is not answer)
    if phrase := find_injection_phrase(encoded):
        report.suspect_phrase = masker.mask_text(phrase)
    if "error" in masked:
        notes = {} if is_step else _build_notes(report, tool)
        return GuardedAnswer(masked, ResultPage(error=masked["error"], notes=notes), report)

    result = _move_reserved_keys(masked["result"])
    excess_images = _find_excess_images(masked, tool.server) if tool.kind is ToolKind.TOOL else []
    if excess_images:
        report.images_removed = len(excess_images)
        report.tokens -= len(excess_images) * TOKENS_PER_IMAGE
        if tool.max_result_chars and not is_step:
            # The structure may repeat the images, so it is compared with the content while that has them.
            result = paging.move_structure_to_text(result)
        result = _remove_parts(result, excess_images)
    notes = _build_notes(report, tool)
    if notes and tool.kind is ToolKind.TOOL and "content" not in result:
        result = result | {"content": []}
    if is_step:  # The server's own `_meta` is left out, or it could pass for the center's.
        meta = {MASKED_KEY: True} if report.is_masked else {}
        return GuardedAnswer(masked, ResultPage(result | {"_meta": meta}), report)
    if report.is_masked and _breaks_listed_schema(result, tool):
        # Clients accept a result without the promised structure only if it is an error.
        result = paging.move_structure_to_text(result) | {"isError": True}
        notes |= {UNSTRUCTURED_KEY: True, OUTCOME_KEY: Outcome.OK}
    return GuardedAnswer(masked, ResultPage(result, notes=notes), report)


def _build_notes(report: GuardReport, tool: Tool) -> Json:
    """Return the `_meta` keys by which the caller is told what the guards found."""
    notes: Json = {}
    if report.is_masked:
        notes[MASKED_KEY] = True
    # A prompt is instructions by nature, and its user has asked for them.
    if report.suspect_phrase and tool.kind is not ToolKind.PROMPT:
        notes[SUSPECT_KEY] = True
    if report.images_removed:
        notes[IMAGES_REMOVED_KEY] = report.images_removed
    return notes


def _move_reserved_keys(result: Json) -> Json:
    """Move a server's own `mcpcenter/` keys in `_meta` aside, or a program would take them for the center's."""
    meta = result.get("_meta")
    if not isinstance(meta, dict):
        return result
    reserved = {key: value for key, value in meta.items() if key.startswith("mcpcenter/")}
    if not reserved:
        return result
    others = {key: value for key, value in meta.items() if key not in reserved}
    return result | {"_meta": others | {FROM_SERVER_KEY: reserved}}


def _find_excess_images(answer: Json, server: Server) -> list[Json]:
    """Return the images that are too large, or beyond the number that the server may send."""
    excess = []
    kept = 0
    for image in list_images(answer):
        decoded_bytes = len(image["data"]) * 3 / 4
        if kept >= server.max_images or decoded_bytes > server.max_image_kib * 1024:
            excess.append(image)
        else:
            kept += 1
    return excess


def _remove_parts(result: Json, parts: list[Json]) -> Json:
    removed_ids = set(map(id, parts))
    return result | {"content": [part for part in result["content"] if id(part) not in removed_ids]}


def _breaks_listed_schema(result: Json, tool: Tool) -> bool:
    if not tool.lists_output_schema or result.get("isError") or not isinstance(result.get("content"), list):
        return False
    return "structuredContent" in result and not tool.definition.matches_output_schema(result["structuredContent"])
