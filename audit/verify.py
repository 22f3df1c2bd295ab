"""Checking the chain, and locating what was edited, removed or reordered."""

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

PAGE_SIZE = 2000  # Short reads, because a long one makes SQLite's write-ahead log grow.
ProgressCallback = Callable[[int, int], None]


@dataclass(frozen=True, slots=True)
class IntegrityProblem:
    seq: int
    text: str


@dataclass(slots=True)
class ChainVerifier:
    """How far the log has been followed."""

    seq: int = 0
    hash: str = ""
    key: int = 0

    def verify_rows(self, rows: Iterable[tuple[Any, ...]]) -> Iterator[IntegrityProblem]:
        for row in rows:
            if row[0] != self.seq + 1:
                yield _missing(self.seq + 1, row[0] - 1)
            elif problem := _problem(row, self):
                yield IntegrityProblem(row[0], problem % {"seq": row[0]})
            self.seq, self.hash = row[0], row[2]


def find_integrity_problems(
    progress: ProgressCallback = lambda done, total: None, more_checkpoints: Iterable[Path] = ()
) -> Iterator[IntegrityProblem]:
    """Everything that is wrong with the log and its archive. It may be written to meanwhile."""
    with archive.lock():
        archived, chain = ChainVerifier(), ChainVerifier()
        yield from _archive_faults(archived, chain)
        yield from find_checkpoint_problems(archived.seq, more_checkpoints)
        last_stored = Event.objects.order_by("-seq").values_list("seq", flat=True).first() or 0
        head = Head.objects.get()
        if last_stored > head.seq:
            text = _("The events from %(seq)d on lie beyond the log's head.")
            yield IntegrityProblem(head.seq + 1, text % {"seq": head.seq + 1})
        yield from chain.verify_rows(read_stored_rows(-(2**63), head.seq, progress))
        if chain.seq < head.seq:
            yield _missing(chain.seq + 1, head.seq)
        elif chain.hash != head.hash:
            yield IntegrityProblem(
                chain.seq, _("Event %(seq)d is not the one that the log's head names.") % {"seq": chain.seq}
            )


def _archive_faults(archived: ChainVerifier, stored: ChainVerifier) -> Iterator[IntegrityProblem]:
    """It moves `stored` to just before the database's first event, which after a crash is in the archive too."""
    first_stored = Event.find_oldest_seq() or 2**63
    for file in archive.list_files():
        try:
            for row in archive.read_rows(file):
                yield from archived.verify_rows([row])
                if archived.seq < first_stored:
                    stored.seq, stored.hash = archived.seq, archived.hash
        except archive.READ_ERRORS:
            text = _("The archive %(file)s is damaged from event %(seq)d on.")
            yield IntegrityProblem(archived.seq + 1, text % {"file": file.name, "seq": archived.seq + 1})


def read_stored_rows(
    after: int, last: int, progress: ProgressCallback = lambda done, total: None
) -> Iterator[tuple[Any, ...]]:
    """Yield the stored events that follow `after`, up to and including `last`, in order."""
    while True:
        with connection.cursor() as cursor:
            # `last` stays out of the query. Given both bounds on a table that has no statistics yet, as after a
            # restore, PostgreSQL expects few rows, and reads and sorts the whole range for every page.
            cursor.execute(
                f"SELECT {quote_columns(COLUMNS)} FROM audit_event WHERE seq > %s ORDER BY seq LIMIT %s",
                (after, PAGE_SIZE),
            )
            page = [row for row in cursor.fetchall() if row[0] <= last]
        if not page:
            return
        yield from page
        after = page[-1][0]
        progress(after, last)


def ensure_utc(stored: datetime) -> datetime:
    return stored if stored.tzinfo else stored.replace(tzinfo=UTC)


def _missing(first: int, last: int) -> IntegrityProblem:
    if first >= last:
        return IntegrityProblem(first, _("Event %(seq)d is missing.") % {"seq": first})
    return IntegrityProblem(first, _("Events %(first)d to %(last)d are missing.") % {"first": first, "last": last})


def _problem(row: tuple[Any, ...], chain: ChainVerifier) -> str | None:
    seq, text, stored_hash = row[:3]
    try:
        body = text.encode()
        record = msgspec.json.decode(body)
        if record["seq"] != seq:
            return _("Event %(seq)d is out of its place.")
        if compute_hash(keyring.get_key(record["key"]), chain.hash, body) != stored_hash:
            return _("Event %(seq)d was edited: its hash does not match.")
        if record["key"] < chain.key:
            return _("Event %(seq)d is signed with a key that had been replaced.")
        chain.key = record["key"]
        has_columns = len(row) > 3  # The archive keeps none.
        if has_columns and (
            extract_search_columns(record, body) != row[4:]
            or datetime.fromisoformat(record["at"]) != ensure_utc(row[3])
        ):
            return _("Event %(seq)d was edited: its search columns differ from its record.")
    except (ValueError, LookupError, TypeError, AttributeError, Key.DoesNotExist):
        return _("Event %(seq)d was edited: it can no longer be read.")
    return None


def find_checkpoint_problems(archived: int, more: Iterable[Path] = ()) -> Iterator[IntegrityProblem]:
    """Those up to `archived` were checked before their events left the database."""
    for file in (settings.CHECKPOINT_FILE, *more):
        yield from _faults_by(file, archived)


def _faults_by(file: Path, archived: int) -> Iterator[IntegrityProblem]:
    lines = checkpoints.read(file)
    while page := list(islice(lines, PAGE_SIZE)):
        named = [checkpoint.seq for _line, checkpoint in page if checkpoint and checkpoint.seq > archived]
        stored = dict(Event.objects.filter(seq__in=named).values_list("seq", "hash"))
        for line, checkpoint in page:
            if checkpoint is None:
                text = _("Line %(line)d of %(file)s is not signed by this center.")
                yield IntegrityProblem(0, text % {"line": line, "file": file.name})
            elif checkpoint.seq > archived and stored.get(checkpoint.seq) != checkpoint.hash:
                text = _("A checkpoint names event %(seq)d, which is gone or replaced: the log was cut or rewritten.")
                yield IntegrityProblem(checkpoint.seq, text % {"seq": checkpoint.seq})
                return  # Every later checkpoint of a cut log would say the same.
