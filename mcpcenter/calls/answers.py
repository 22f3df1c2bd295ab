"""Reads an answer, which is a dict with either a `result` or an `error`, as on the wire."""

import msgspec
from mcp.shared.exceptions import MCPError

from mcpcenter.policy.limits import BYTES_PER_TOKEN, TOKENS_PER_IMAGE
from mcpcenter.policy.results import paging
from mcpcenter.policy.types import Json

ENVELOPE_BYTES = len(b'{"result":}')


def unwrap(answer: Json) -> Json:
    """Return an answer's result, or raise its error."""
    if error := answer.get("error"):
        raise MCPError(error["code"], error["message"], error.get("data"))
    result: Json = answer["result"]
    return result


def extract_text(answer: Json) -> str:
    """Return the texts of a result joined by line breaks, or the message of an error."""
    parts = answer.get("result", {}).get("content")
    if isinstance(parts, list):
        return "\n".join(filter(None, map(paging.get_part_text, parts)))
    return answer.get("error", {}).get("message") or ""


def list_images(answer: Json) -> list[Json]:
    """Return the image parts of a tool's result."""
    parts = (answer.get("result") or {}).get("content")
    if not isinstance(parts, list):
        return []
    return [
        part
        for part in parts
        if isinstance(part, dict) and part.get("type") == "image" and isinstance(part.get("data"), str)
    ]


def estimate_tokens(answer: Json, size: int | None = None) -> int:
    """Return how many of a model's tokens an answer takes. Pass the size of its JSON if that is known."""
    if size is None:
        size = len(msgspec.json.encode(answer)) - ENVELOPE_BYTES
    images = list_images(answer)
    text_bytes = size - sum(len(image["data"]) for image in images)
    return text_bytes // BYTES_PER_TOKEN + len(images) * TOKENS_PER_IMAGE
