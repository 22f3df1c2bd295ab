"""Calls as the log has them, read without model instances."""

from collections.abc import Iterator
from datetime import datetime

import msgspec
from django.db.models import QuerySet

from mcpcenter.models import Call

FIELDS = (
    "actor",
    "actor_id",
    "token_id",
    "host",
    "server",
    "tool",
    "grade",
    "outcome",
    "session",
    "trace_id",
    "ticket",
)


class Recorded(msgspec.Struct):
    seq: int
    at: datetime
    outcome: str
    actor: str | None = None
    actor_id: int | None = None
    token_id: int | None = None
    host: str | None = None
    server: str | None = None
    tool: str | None = None
    grade: str | None = None
    session: str | None = None
    trace_id: str | None = None
    ticket: str | None = None
    cause: str | None = None
    duration_ms: float | None = None
    result_tokens: int = 0
    repeats: int = 1
    approvers: list[str] = []
    arguments: msgspec.Raw = msgspec.Raw(b"")

    @property
    def text(self) -> str:
        """What a search for text looks in. Arguments that were cut are stored as one string."""
        text = bytes(self.arguments)
        return (msgspec.json.decode(text, type=str) if text.startswith(b'"') else text.decode()).casefold()

    def terms(self) -> Iterator[str]:
        yield from (f"{field}={getattr(self, field)}".replace("\0", "\ufffd") for field in FIELDS)
        yield from (f"approver={name}" for name in self.approvers)


decode = msgspec.json.Decoder(Recorded).decode


def grams(text: str) -> set[str]:
    """Chinese words are short, so pairs count where they are not ASCII."""
    found = {text[at : at + 4] for at in range(len(text) - 3)}
    if not text.isascii():
        found.update(pair for at in range(len(text) - 1) if not (pair := text[at : at + 2]).isascii())
    return found


def bodies(calls: QuerySet[Call], first: int, last: int, most: int | None = None) -> list[str]:
    """Newest first."""
    return list(calls.filter(seq__range=(first, last)).order_by("-seq").values_list("body", flat=True)[:most])
