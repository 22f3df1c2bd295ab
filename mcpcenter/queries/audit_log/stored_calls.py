"""This module reads calls from the log, each with the time and the place in the log at which it was made.

A call is read from its closing event, which says how it ended. Its place is the number of the event that started it, or
that of the closing event if it never started. Unlike times, places are never equal and do not follow a clock that is
set back. Its rank is derived from its place, and sorts calls into the order in which they were made.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import filterfalse
from typing import Any

import msgspec
from django.db import connection
from django.db.models import OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Coalesce

from audit import archive
from audit.models import Event
from audit.verify import ensure_utc
from mcpcenter.models import Call
from mcpcenter.queries.audit_log.credential_masking import mask_exposed_credentials

PLACE_EXPRESSION = Coalesce("closes", "seq")
MAX_POSITION = 2**62  # No event number or rank reaches it.
# These stand for the bounds in a prepared query, and equal no other parameter.
FIRST_PLACEHOLDER = -2
LAST_PLACEHOLDER = -1
INDEXED_FIELDS = (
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


class CallRecord(msgspec.Struct):
    """These are the fields of a call's closing event that searches, statistics and sessions use."""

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
    repeats: int | None = None  # Only an event that counts the repeats of a refusal has it.
    closes: int | None = None
    name: str | None = None
    reason: str | None = None
    arguments_digest: str | None = None
    approvers: list[str] = []
    arguments: msgspec.Raw = msgspec.Raw(b"")

    @property
    def place(self) -> int:
        return self.closes or self.seq

    @property
    def searchable_text(self) -> str:
        """Return the arguments as case-folded text. Arguments that were cut are stored as one string."""
        raw = bytes(self.arguments)
        text = msgspec.json.decode(raw, type=str) if raw.startswith(b'"') else raw.decode()
        return text.casefold()

    @property
    def name_term(self) -> str:
        """Return the index term by which the filter `tool` finds the call under the name that hosts see."""
        return f"tool={self.name}"

    def iter_index_terms(self) -> Iterator[str]:
        """Yield the terms under which the search index lists this call, apart from its arguments."""
        yield from (f"{field}={getattr(self, field)}".replace("\0", "\ufffd") for field in INDEXED_FIELDS)
        yield from (f"approver={name}" for name in self.approvers)
        yield self.name_term


@dataclass(frozen=True, slots=True)
class StoredCall:
    """This is a call's closing event, as stored and as parsed, with when the call was made."""

    body: str
    record: CallRecord
    rank: int  # Calls sort by it into the order in which they were made.
    started_at: datetime


decode_call_record = msgspec.json.Decoder(CallRecord).decode


def split_ngrams(text: str) -> set[str]:
    """Return the text's index terms: each run of four characters and, as Chinese words are short, non-ASCII pairs."""
    ngrams = {text[start : start + 4] for start in range(len(text) - 3)}
    if not text.isascii():
        pairs = (text[start : start + 2] for start in range(len(text) - 1))
        ngrams.update(filterfalse(str.isascii, pairs))
    return ngrams


def place_to_rank(place: int) -> int:
    """Return the rank of the call made at a place. The next rank is left free for the count of a refusal's repeats."""
    return place * 2


def rank_to_place(rank: int) -> int:
    return rank // 2


def build_rank_filter(rank: int) -> Q:
    """Return a condition that every call of a lower rank meets. A few others meet it too."""
    place = rank_to_place(rank)
    return Q(seq__lte=place) | Q(closes__lte=place) | Q(kind="call.refused", body__contains='"repeats":')


def read_calls(calls: QuerySet[Call]) -> list[StoredCall]:
    """Read and parse these calls, skipping any whose event cannot be parsed."""
    return list(_iter_stored_calls(_select_body_and_start(calls)))


def build_range_reader(calls: QuerySet[Call]) -> Callable[[int, int], list[StoredCall]]:
    """Return a function that reads those of the calls that end in a range of events.

    The SQL is built once, because building it costs more than running it.
    """
    in_range = calls.filter(seq__range=(FIRST_PLACEHOLDER, LAST_PLACEHOLDER)).order_by("seq")
    sql, parameters = _select_body_and_start(in_range).query.sql_with_params()

    def read_range(first: int, last: int) -> list[StoredCall]:
        bounds: dict[object, int] = {FIRST_PLACEHOLDER: first, LAST_PLACEHOLDER: last}
        with connection.cursor() as cursor:
            cursor.execute(sql, [bounds.get(value, value) for value in parameters])
            rows = cursor.fetchall()
        return list(_iter_stored_calls(rows))

    return read_range


def load_call_rows(stored: list[StoredCall]) -> list[Call]:
    """Return the calls' rows in the same order, each with its `started_at`."""
    rows = Call.objects.in_bulk([call.record.seq for call in stored])
    calls = []
    for call in stored:
        if row := rows.get(call.record.seq):  # Retention may have archived it meanwhile.
            row.started_at = call.started_at
            calls.append(row)
    return mask_exposed_credentials(calls)


def find_start_time(call: Event) -> datetime:
    """Return when one call was made."""
    stored = read_calls(Call.objects.filter(seq=call.seq))
    return stored[0].started_at if stored else call.at


def _select_body_and_start(calls: QuerySet[Call]) -> QuerySet[Any, tuple[str, datetime | None]]:
    start = Event.objects.filter(seq=OuterRef("closes")).values("at")
    return calls.values_list("body", Subquery(start))


def _iter_stored_calls(rows: Iterable[tuple[str, datetime | None]]) -> Iterator[StoredCall]:
    for body, start in rows:
        try:
            record = decode_call_record(body)
        except ValueError:  # Verification reports an edited event. It must not stop all searches and statistics.
            continue
        if record.closes:
            started_at = ensure_utc(start) if start else _find_archived_start(record)
            yield StoredCall(body, record, place_to_rank(record.closes), started_at)
            continue
        first_refusal = _find_first_refusal(record) if record.repeats else None
        if first_refusal:
            yield StoredCall(body, record, place_to_rank(first_refusal.seq) + 1, first_refusal.at)
        else:
            yield StoredCall(body, record, place_to_rank(record.seq), record.at)


def _find_archived_start(record: CallRecord) -> datetime:
    """Return when a call was made whose start has left the database. Reading the archive is slow, so it comes last."""
    if record.duration_ms is not None:
        return record.at - timedelta(milliseconds=record.duration_ms)
    return archive.find_start_time(record.place) or record.at


def _find_first_refusal(count: CallRecord) -> Call | None:
    """Return the refusal whose repeats an event counts. The event has all of that refusal's fields, if there is one."""
    if count.trace_id is None:
        return None
    refusals = Call.objects.filter(kind="call.refused", actor_id=count.actor_id, trace_id=count.trace_id)
    refusals = refusals.filter(body__contains=f'"reason":"{count.reason}"')
    refusals = refusals.filter(body__contains=count.arguments_digest or "")
    return refusals.filter(seq__lt=count.seq).order_by("-seq").only("at").first()
