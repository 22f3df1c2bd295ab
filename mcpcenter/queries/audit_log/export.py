"""This module exports calls as CSV or JSON Lines, one batch at a time."""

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
NEEDS_QUOTE_PATTERN = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]|[\d.eE/:,% -]+\Z")


def _format_cell(value: Any) -> Any:
    """Return a value for a CSV cell. A leading quote keeps a spreadsheet from interpreting text."""
    if isinstance(value, str):
        return "'" + value if NEEDS_QUOTE_PATTERN.match(value) else value
    return msgspec.json.encode(value).decode() if isinstance(value, dict | list) else value


def _format_json(call: StoredCall) -> str:
    """Return the call's record as it is stored, with one more field for when the call was made."""
    return f'{call.body[:-1]},"started_at":{msgspec.json.encode(call.started_at).decode()}}}'


def export_csv(batches: Iterable[list[StoredCall]]) -> Iterator[str]:
    yield "\ufeff" + ",".join(CSV_COLUMNS) + "\r\n"  # Without the mark, Excel reads it in the system's code page.
    mask = build_export_masker()
    for calls in batches:
        records = (msgspec.json.decode(mask(_format_json(call))) for call in calls)
        rows = (map(_format_cell, map(record.get, CSV_COLUMNS)) for record in records)
        lines = io.StringIO()
        csv.writer(lines).writerows(rows)
        yield lines.getvalue()


def export_jsonl(batches: Iterable[list[StoredCall]]) -> Iterator[str]:
    mask = build_export_masker()
    return ("".join(mask(_format_json(call)) + "\n" for call in calls) for calls in batches)


EXPORT_FORMATS = {"csv": (export_csv, "text/csv; charset=utf-8"), "jsonl": (export_jsonl, "application/jsonl")}
