"""This module verifies the log's hash chain, and locates the events that were edited, removed or reordered."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
from django.conf import settings
from django.db import connection
from django.utils.translation import gettext as _

from audit import archive, checkpoints, keyring
from audit.chain import COLUMNS, compute_hash, extract_search_columns
from audit.database import quote_columns
from audit.models import Event, Head, Key

PAGE_SIZE = 2000  # Reads are short, because a long one makes SQLite's write-ahead log grow.
ProgressCallback = Callable[[int, int], None]  # It is given how much is done, and the total.
EventRow = tuple[Any, ...]  # The values of COLUMNS. A row from the archive has only the first three.


@dataclass(frozen=True, slots=True)
class IntegrityProblem:
    """This describes one sign of tampering or damage, and the number of the first event that it concerns."""

    seq: int
    text: str


@dataclass(slots=True)
class ChainVerifier:
    """This checks events in order. It remembers the number, hash and key id of the last one that it saw."""

    seq: int = 0
    hash: str = ""
    key: int = 0

    def move_to(self, seq: int, event_hash: str) -> None:
        """Take this event as the last one seen, without checking it."""
        self.seq = seq
        self.hash = event_hash

    def verify_rows(self, rows: Iterable[EventRow]) -> Iterator[IntegrityProblem]:
        """Yield the problems in rows that should follow the last event seen."""
        for row in rows:
            seq = row[0]
            if seq != self.seq + 1:
                yield _describe_gap(self.seq + 1, seq - 1)
            elif message := self._check_row(row):
                yield IntegrityProblem(seq, message % {"seq": seq})
            self.move_to(seq, row[2])

    def _check_row(self, row: EventRow) -> str | None:
        """Return what is wrong with the next event, as a message with a `seq` placeholder, or None."""
        seq, text, stored_hash = row[:3]
        try:
            body = text.encode()
            record = msgspec.json.decode(body)
            if record["seq"] != seq:
                return _("Event %(seq)d is out of its place.")
            if compute_hash(keyring.get_key(record["key"]), self.hash, body) != stored_hash:
                return _("Event %(seq)d was edited: its hash does not match.")
            if record["key"] < self.key:
                return _("Event %(seq)d is signed with a key that had been replaced.")
            self.key = record["key"]
            has_columns = len(row) > 3  # The archive keeps none.
            if has_columns and not _do_columns_match(row, record, body):
                return _("Event %(seq)d was edited: its search columns differ from its record.")
        except (ValueError, LookupError, TypeError, AttributeError, Key.DoesNotExist):
            return _("Event %(seq)d was edited: it can no longer be read.")
        return None


def _do_columns_match(row: EventRow, record: dict[str, Any], body: bytes) -> bool:
    """Return whether the row's time and search columns agree with its record."""
    if extract_search_columns(record, body) != row[4:]:
        return False
    return datetime.fromisoformat(record["at"]) == ensure_utc(row[3])


def find_integrity_problems(
    progress: ProgressCallback = lambda done, total: None, more_checkpoints: Iterable[Path] = ()
) -> Iterator[IntegrityProblem]:
    """Yield everything that is wrong with the log and its archive. The log may be written to meanwhile."""
    with archive.lock():
        archived = ChainVerifier()
        stored = ChainVerifier()
        yield from _find_archive_problems(archived, stored)
        yield from find_checkpoint_problems(archived.seq, more_checkpoints)
        last_stored = Event.objects.order_by("-seq").values_list("seq", flat=True).first() or 0
        head = Head.objects.get()
        if last_stored > head.seq:
            text = _("The events from %(seq)d on lie beyond the log's head.")
            yield IntegrityProblem(head.seq + 1, text % {"seq": head.seq + 1})
        yield from stored.verify_rows(read_stored_rows(-(2**63), head.seq, progress))
        if stored.seq < head.seq:
            yield _describe_gap(stored.seq + 1, head.seq)
        elif stored.hash != head.hash:
            text = _("Event %(seq)d is not the one that the log's head names.")
            yield IntegrityProblem(stored.seq, text % {"seq": stored.seq})


def _find_archive_problems(archived: ChainVerifier, stored: ChainVerifier) -> Iterator[IntegrityProblem]:
    """Verify the archive with `archived`, and move `stored` to just before the database's first event.

    That may be before the archive's end, since after a crash some events are in both.
    """
    first_stored = Event.find_oldest_seq() or 2**63
    for file in archive.list_files():
        try:
            for row in archive.read_rows(file):
                yield from archived.verify_rows([row])
                if archived.seq < first_stored:
                    stored.move_to(archived.seq, archived.hash)
        except archive.READ_ERRORS:
            text = _("The archive %(file)s is damaged from event %(seq)d on.")
            yield IntegrityProblem(archived.seq + 1, text % {"file": file.name, "seq": archived.seq + 1})


def read_stored_rows(
    after: int, last: int, progress: ProgressCallback = lambda done, total: None
) -> Iterator[EventRow]:
    """Yield the stored events that follow `after`, up to and including `last`, in order."""
    # `last` stays out of the query. Given both bounds on a table that has no statistics yet, as after a restore,
    # PostgreSQL expects few rows, and reads and sorts the whole range for every page.
    query = f"SELECT {quote_columns(COLUMNS)} FROM audit_event WHERE seq > %s ORDER BY seq LIMIT %s"
    while True:
        with connection.cursor() as cursor:
            cursor.execute(query, (after, PAGE_SIZE))
            page = [row for row in cursor.fetchall() if row[0] <= last]
        if not page:
            return
        yield from page
        after = page[-1][0]
        progress(after, last)


def ensure_utc(stored: datetime) -> datetime:
    """Return the time with its zone, which a raw query on SQLite leaves out."""
    return stored if stored.tzinfo else stored.replace(tzinfo=UTC)


def _describe_gap(first: int, last: int) -> IntegrityProblem:
    if first >= last:
        return IntegrityProblem(first, _("Event %(seq)d is missing.") % {"seq": first})
    return IntegrityProblem(first, _("Events %(first)d to %(last)d are missing.") % {"first": first, "last": last})


def find_checkpoint_problems(archived_seq: int, more_files: Iterable[Path] = ()) -> Iterator[IntegrityProblem]:
    """Yield the checkpoints that are forged, or that the log contradicts.

    Those up to `archived_seq` are not compared again: that was done before their events left the database.
    """
    for file in (settings.CHECKPOINT_FILE, *more_files):
        yield from _check_checkpoint_file(file, archived_seq)


def _check_checkpoint_file(file: Path, archived_seq: int) -> Iterator[IntegrityProblem]:
    lines = checkpoints.read(file)
    while page := list(islice(lines, PAGE_SIZE)):
        seqs = [checkpoint.seq for _line, checkpoint in page if checkpoint and checkpoint.seq > archived_seq]
        stored_hashes = dict(Event.objects.filter(seq__in=seqs).values_list("seq", "hash"))
        for line, checkpoint in page:
            if checkpoint is None:
                text = _("Line %(line)d of %(file)s is not signed by this center.")
                yield IntegrityProblem(0, text % {"line": line, "file": file.name})
            elif checkpoint.seq > archived_seq and stored_hashes.get(checkpoint.seq) != checkpoint.hash:
                text = _("A checkpoint names event %(seq)d, which is gone or replaced: the log was cut or rewritten.")
                yield IntegrityProblem(checkpoint.seq, text % {"seq": checkpoint.seq})
                return  # Every later checkpoint of a cut log would say the same.
