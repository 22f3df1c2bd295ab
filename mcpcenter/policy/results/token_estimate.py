"""This module estimates how many of a model's tokens a result takes, for budgets and statistics."""

import msgspec

from mcpcenter.policy.types import Json

BYTES_PER_TOKEN = 4
TOKENS_PER_IMAGE = 1500
ENVELOPE_BYTES = len(b'{"result":}')


def estimate_tokens(answer: Json, size: int | None = None) -> int:
    """Return how many of a model's tokens an answer takes. Pass the size of its JSON if that is known."""
    if size is None:
        size = len(msgspec.json.encode(answer)) - ENVELOPE_BYTES
    images = list_images(answer)
    text_bytes = size - sum(len(image["data"]) for image in images)
    return text_bytes // BYTES_PER_TOKEN + len(images) * TOKENS_PER_IMAGE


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
