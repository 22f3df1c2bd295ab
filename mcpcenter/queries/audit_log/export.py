"""Calls as CSV or JSON Lines, a stretch at a time."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from mcpcenter.queries.audit_log.credential_masking import build_export_masker
from mcpcenter.queries.audit_log.stored_calls import StoredCall

CSV_COLUMNS = (
    *("seq", "at", "actor", "token", "host", "source", "server", "tool", "grade", "outcome", "reason", "approvers"),
    *("duration_ms", "result_tokens", "repeats", "session", "trace_id", "ticket", "arguments", "summary"),
    "started_at",
)
# A spreadsheet would take these for a formula, or round them as a number.
NOT_TEXT = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]|[\d.eE/:,% -]+\Z")


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return "'" + value if NOT_TEXT.match(value) else value
    return msgspec.json.encode(value).decode() if isinstance(value, dict | list) else value


def _as_json(call: StoredCall) -> str:
    """Return the call's record as it is stored, with one more field for when the call was made."""
    return f'{call.body[:-1]},"started_at":{msgspec.json.encode(call.started_at).decode()}}}'


def export_csv(stretches: Iterable[list[StoredCall]]) -> Iterator[str]:
    yield "\ufeff" + ",".join(CSV_COLUMNS) + "\r\n"  # Without the mark, Excel reads it in the system's code page.
    hide = build_export_masker()
    for calls in stretches:
        records = (msgspec.json.decode(hide(_as_json(call))) for call in calls)
        csv.writer(lines := io.StringIO()).writerows(map(_cell, map(record.get, CSV_COLUMNS)) for record in records)
        yield lines.getvalue()


def export_jsonl(stretches: Iterable[list[StoredCall]]) -> Iterator[str]:
    hide = build_export_masker()
    return ("".join(hide(_as_json(call)) + "\n" for call in calls) for calls in stretches)


EXPORT_FORMATS = {"csv": (export_csv, "text/csv; charset=utf-8"), "jsonl": (export_jsonl, "application/jsonl")}
