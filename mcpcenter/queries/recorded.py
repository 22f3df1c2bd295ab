"""Calls as the log has them, read without model instances."""

from collections.abc import Callable, Iterator
from datetime import datetime

import msgspec
from django.db import connection
from django.db.models import QuerySet

from mcpcenter.models import Call

FIRST, LAST = -2, -1  # They stand for the bounds, and equal no other parameter.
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


def reader(calls: QuerySet[Call], most: int | None = None) -> Callable[[int, int], list[str]]:
    """Gives the records in a stretch, newest first. The query is built once, which costs more than a run."""
    stretch = calls.filter(seq__range=(FIRST, LAST)).order_by("-seq").values_list("body")[:most]
    sql, parameters = stretch.query.sql_with_params()

    def read(first: int, last: int) -> list[str]:
        with connection.cursor() as cursor:
            cursor.execute(sql, [first if each == FIRST else last if each == LAST else each for each in parameters])
            return [row[0] for row in cursor.fetchall()]

    return read
