"""This module defines an event's hash and stored columns, on which writing and verifying must agree."""

from hashlib import blake2b
from typing import Any

from audit.models import Event

FORMAT = 1
# The log itself sets these fields and columns when it appends an event.
STAMPED_FIELDS = ("format", "key", "at", "seq", "kind")
STAMPED_COLUMNS = ("seq", "body", "hash", "at")
SEARCH_COLUMNS = tuple(field.name for field in Event._meta.fields if field.column not in STAMPED_COLUMNS)
COLUMNS = (*STAMPED_COLUMNS, *SEARCH_COLUMNS)


def compute_hash(key: bytes, previous_hash: str, body: bytes) -> str:
    """Return the keyed hash that links an event to the one before it."""
    return blake2b(previous_hash.encode() + body, key=key, digest_size=32).hexdigest()


def extract_search_columns(fields: dict[str, Any], text: bytes) -> tuple[Any, ...]:
    """Return the values of SEARCH_COLUMNS for an event, given its fields and their JSON text."""
    values = tuple(map(fields.get, SEARCH_COLUMNS))
    if b"\\u0000" in text:  # PostgreSQL's text cannot hold NUL.
        return tuple(value.replace("\0", "\ufffd") if isinstance(value, str) else value for value in values)
    return values
