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
from audit.chain import COLUMNS, copies, link
from audit.database import quoted
from audit.models import Event, Head, Key

PAGE = 2000  # Short reads, because a long one makes SQLite's write-ahead log grow.
Advance = Callable[[int, int], None]


@dataclass(frozen=True, slots=True)
class Fault:
    seq: int
    text: str


@dataclass(slots=True)
class Chain:
    """How far the log has been followed."""

    seq: int = 0
    hash: str = ""
    key: int = 0

    def follow(self, rows: Iterable[tuple[Any, ...]]) -> Iterator[Fault]:
        for row in rows:
            if row[0] != self.seq + 1:
                yield _missing(self.seq + 1, row[0] - 1)
            elif problem := _problem(row, self):
                yield Fault(row[0], problem % {"seq": row[0]})
            self.seq, self.hash = row[0], row[2]


def faults(progress: Advance = lambda done, total: None, more_checkpoints: Iterable[Path] = ()) -> Iterator[Fault]:
    """Everything that is wrong with the log and its archive. It may be written to meanwhile."""
    with archive.lock():
        archived, chain = Chain(), Chain()
        yield from _archive_faults(archived, chain)
        yield from checkpoint_faults(archived.seq, more_checkpoints)
        last_stored = Event.objects.order_by("-seq").values_list("seq", flat=True).first() or 0
        head = Head.objects.get()
        if last_stored > head.seq:
            text = _("The events from %(seq)d on lie beyond the log's head.")
            yield Fault(head.seq + 1, text % {"seq": head.seq + 1})
        yield from chain.follow(stored_rows(-(2**63), head.seq, progress))
        if chain.seq < head.seq:
            yield _missing(chain.seq + 1, head.seq)
        elif chain.hash != head.hash:
            yield Fault(chain.seq, _("Event %(seq)d is not the one that the log's head names.") % {"seq": chain.seq})


def _archive_faults(archived: Chain, stored: Chain) -> Iterator[Fault]:
    """It moves `stored` to just before the database's first event, which after a crash is in the archive too."""
    first_stored = Event.oldest_seq() or 2**63
    for file in archive.files():
        try:
            for row in archive.read(file):
                yield from archived.follow([row])
                if archived.seq < first_stored:
                    stored.seq, stored.hash = archived.seq, archived.hash
        except archive.DAMAGE:
            text = _("The archive %(file)s is damaged from event %(seq)d on.")
            yield Fault(archived.seq + 1, text % {"file": file.name, "seq": archived.seq + 1})


def stored_rows(after: int, last: int, progress: Advance = lambda done, total: None) -> Iterator[tuple[Any, ...]]:
    """Yield the stored events that follow `after`, up to and including `last`, in order."""
    while True:
        with connection.cursor() as cursor:
            # `last` stays out of the query. Given both bounds on a table that has no statistics yet, as after a
            # restore, PostgreSQL expects few rows, and reads and sorts the whole range for every page.
            cursor.execute(
                f"SELECT {quoted(COLUMNS)} FROM audit_event WHERE seq > %s ORDER BY seq LIMIT %s", (after, PAGE)
            )
            page = [row for row in cursor.fetchall() if row[0] <= last]
        if not page:
            return
        yield from page
        after = page[-1][0]
        progress(after, last)


def utc(stored: datetime) -> datetime:
    return stored if stored.tzinfo else stored.replace(tzinfo=UTC)


def _missing(first: int, last: int) -> Fault:
    if first >= last:
        return Fault(first, _("Event %(seq)d is missing.") % {"seq": first})
    return Fault(first, _("Events %(first)d to %(last)d are missing.") % {"first": first, "last": last})


def _problem(row: tuple[Any, ...], chain: Chain) -> str | None:
    seq, text, stored_hash = row[:3]
    try:
        body = text.encode()
        record = msgspec.json.decode(body)
        if record["seq"] != seq:
            return _("Event %(seq)d is out of its place.")
        if link(keyring.by_id(record["key"]), chain.hash, body) != stored_hash:
            return _("Event %(seq)d was edited: its hash does not match.")
        if record["key"] < chain.key:
            return _("Event %(seq)d is signed with a key that had been replaced.")
        chain.key = record["key"]
        has_columns = len(row) > 3  # The archive keeps none.
        if has_columns and (copies(record, body) != row[4:] or datetime.fromisoformat(record["at"]) != utc(row[3])):
            return _("Event %(seq)d was edited: its search columns differ from its record.")
    except (ValueError, LookupError, TypeError, AttributeError, Key.DoesNotExist):
        return _("Event %(seq)d was edited: it can no longer be read.")
    return None


def checkpoint_faults(archived: int, more: Iterable[Path] = ()) -> Iterator[Fault]:
    """Those up to `archived` were checked before their events left the database."""
    for file in (settings.CHECKPOINT_FILE, *more):
        yield from _faults_by(file, archived)


def _faults_by(file: Path, archived: int) -> Iterator[Fault]:
    lines = checkpoints.read(file)
    while page := list(islice(lines, PAGE)):
        named = [checkpoint.seq for _line, checkpoint in page if checkpoint and checkpoint.seq > archived]
        stored = dict(Event.objects.filter(seq__in=named).values_list("seq", "hash"))
        for line, checkpoint in page:
            if checkpoint is None:
                text = _("Line %(line)d of %(file)s is not signed by this center.")
                yield Fault(0, text % {"line": line, "file": file.name})
            elif checkpoint.seq > archived and stored.get(checkpoint.seq) != checkpoint.hash:
                text = _("A checkpoint names event %(seq)d, which is gone or replaced: the log was cut or rewritten.")
                yield Fault(checkpoint.seq, text % {"seq": checkpoint.seq})
                return  # Every later checkpoint of a cut log would say the same.
