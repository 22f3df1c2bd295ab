"""Checking the chain, and locating what was edited, removed or reordered."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import msgspec
from django.db import connection
from django.utils.translation import gettext as _

from audit import checkpoints, keyring
from audit.chain import COLUMNS, copies, link
from audit.models import Event, Head, Key

PAGE = 2000  # Short reads, because a long one makes SQLite's write-ahead log grow.


@dataclass(frozen=True, slots=True)
class Fault:
    seq: int
    text: str


def faults(progress: Callable[[int, int], None] = lambda done, total: None) -> Iterator[Fault]:
    """Everything that is wrong with the log. It may be written to meanwhile."""
    yield from _checkpoint_faults()
    last_stored = Event.objects.order_by("-seq").values_list("seq", flat=True).first() or 0
    head = Head.objects.get()
    if last_stored > head.seq:
        yield Fault(head.seq + 1, _("The events from %(seq)d on lie beyond the log's head.") % {"seq": head.seq + 1})
    seq, last_hash = 0, ""
    for row in _rows(head.seq, progress):
        if row[0] != seq + 1:
            yield _missing(seq + 1, row[0] - 1)
        elif problem := _problem(row, last_hash):
            yield Fault(row[0], problem % {"seq": row[0]})
        seq, last_hash = row[0], row[2]
    if seq < head.seq:
        yield _missing(seq + 1, head.seq)
    elif last_hash != head.hash:
        yield Fault(seq, _("Event %(seq)d is not the one that the log's head names.") % {"seq": seq})


def _rows(last: int, progress: Callable[[int, int], None]) -> Iterator[tuple[Any, ...]]:
    after = -(2**63)
    while True:
        with connection.cursor() as cursor:
            cursor.execute(
                f"SELECT {COLUMNS} FROM audit_event WHERE seq > %s AND seq <= %s ORDER BY seq LIMIT %s",
                (after, last, PAGE),
            )
            page = cursor.fetchall()
        if not page:
            return
        yield from page
        after = page[-1][0]
        progress(after, last)


def _missing(first: int, last: int) -> Fault:
    if first >= last:
        return Fault(first, _("Event %(seq)d is missing.") % {"seq": first})
    return Fault(first, _("Events %(first)d to %(last)d are missing.") % {"first": first, "last": last})


def _problem(row: tuple[Any, ...], previous_hash: str) -> str | None:
    seq, text, stored_hash, at = row[:4]
    try:
        body = text.encode()
        record = msgspec.json.decode(body)
        if record["seq"] != seq:
            return _("Event %(seq)d is out of its place.")
        if link(keyring.by_id(record["key"]), previous_hash, body) != stored_hash:
            return _("Event %(seq)d was edited: its hash does not match.")
        stored_time = at if at.tzinfo else at.replace(tzinfo=UTC)
        if copies(record, body) != row[4:] or datetime.fromisoformat(record["at"]) != stored_time:
            return _("Event %(seq)d was edited: its search columns differ from its record.")
    except (ValueError, LookupError, TypeError, AttributeError, Key.DoesNotExist):
        return _("Event %(seq)d was edited: it can no longer be read.")
    return None


def _checkpoint_faults() -> Iterator[Fault]:
    for line, checkpoint in checkpoints.read():
        if checkpoint is None:
            yield Fault(0, _("Line %(line)d of the checkpoint file is not signed by this center.") % {"line": line})
        elif not Event.objects.filter(seq=checkpoint.seq, hash=checkpoint.hash).exists():
            text = _("A checkpoint names event %(seq)d, which is gone or replaced: the log was cut or rewritten.")
            yield Fault(checkpoint.seq, text % {"seq": checkpoint.seq})
            return  # Every later checkpoint of a cut log would say the same.
