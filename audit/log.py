"""This module appends events to the log, in the same transaction as the change that they record."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple

import msgspec
from django.db import DatabaseError, connection, transaction

from audit import keyring
from audit.chain import COLUMNS, FORMAT, compute_hash, extract_search_columns
from audit.database import insert_if_updated, insert_rows
from audit.models import Head, Key

TRAIL_VERSIONS = 500
MAX_CHANGED_PARTS = 500
HEAD_COLUMNS = "seq, hash, policy_version, ticket_version"
READ_HEAD = f"SELECT {HEAD_COLUMNS} FROM audit_head"
MOVE_HEAD = f"UPDATE audit_head SET ({HEAD_COLUMNS}) = (%s, %s, %s, %s) WHERE ({HEAD_COLUMNS}) = (%s, %s, %s, %s)"


class Position(NamedTuple):
    """A position holds the values of the log's head at one moment."""

    seq: int
    hash: str
    policy_version: int
    ticket_version: int


class Entry:
    """An entry is an event that has no number yet. It is serialised at once, so a bad one fails only its author."""

    __slots__ = ("columns", "text")

    def __init__(self, kind: str, fields: dict[str, Any]) -> None:
        fields = {"kind": kind, **fields}
        self.text = msgspec.json.encode(fields)
        self.columns = extract_search_columns(fields, self.text)


@dataclass(slots=True)
class LogTransaction:
    """This collects what one database transaction appends to the log, which is written just before it commits."""

    start_position: Position
    end_position: Position | None = None  # It is set once the entries are written.
    changed_parts: set[str] = field(default_factory=set)  # These name parts of the policy, and are opaque to the log.
    tickets_changed: bool = False
    entries: list[Entry] = field(default_factory=list)

    def append(self, entry: Entry) -> int:
        """Add an entry, and return the number that its event will have."""
        self.entries.append(entry)
        return self.start_position.seq + len(self.entries)


_open_transaction: ContextVar[LogTransaction | None] = ContextVar("log_transaction", default=None)


def create_head() -> None:
    Head.objects.get_or_create(pk=1)


def read_versions() -> tuple[int, int]:
    """Return the current versions of the policy and of the tickets."""
    with connection.cursor() as cursor:
        cursor.execute(READ_HEAD)
        _seq, _hash, policy_version, ticket_version = cursor.fetchone()
    return policy_version, ticket_version


def get_uncommitted_parts() -> set[str]:
    """Return the parts of the policy that the open log transaction has changed, and that others cannot see yet."""
    log = _open_transaction.get()
    return log.changed_parts if log else set()


def find_changed_parts(after: int, last: int) -> set[str] | None:
    """Return the parts of the policy that changed between two versions, or in the open log transaction.

    Return None if that is no longer known, or if there are too many to be worth reading one by one.
    """
    with connection.cursor() as cursor:
        cursor.execute("SELECT parts FROM audit_trail WHERE version > %s AND version <= %s", (after, last))
        parts_by_version = [row[0].split("\n") for row in cursor.fetchall()]
    parts = get_uncommitted_parts().union(*parts_by_version)
    is_complete = len(parts_by_version) == last - after
    return parts if is_complete and len(parts) <= MAX_CHANGED_PARTS else None


def join_log_transaction() -> AbstractContextManager[LogTransaction]:
    """Use the open log transaction or start one, for a caller that only appends and so needs no savepoint."""
    outer = _open_transaction.get()
    return nullcontext(outer) if outer else log_transaction()


@contextmanager
def log_transaction() -> Iterator[LogTransaction]:
    """Run the block in a transaction that locks the log's head, and write its entries before it commits.

    No call can start meanwhile, so keep the block short. When nested, it is a savepoint of the outer transaction.
    """
    if outer := _open_transaction.get():
        entries_before = len(outer.entries)
        try:
            with transaction.atomic():
                yield outer
        except BaseException:
            del outer.entries[entries_before:]
            raise
        return
    with transaction.atomic(), connection.cursor() as cursor:
        # On SQLite the transaction's BEGIN IMMEDIATE is the lock.
        cursor.execute(READ_HEAD + (" FOR UPDATE" if connection.vendor == "postgresql" else ""))
        log = LogTransaction(Position(*cursor.fetchone()))
        keyring.refresh_current_keys(log.start_position.policy_version)
        reset_token = _open_transaction.set(log)
        try:
            yield log
        finally:
            _open_transaction.reset(reset_token)
        if log.entries or log.changed_parts or log.tickets_changed:
            log.end_position = _write(log, cursor)
            if log.end_position is None:  # The change must not commit without its events.
                raise DatabaseError("The log's head moved while it was locked.")


def append_at(head: Position, entries: list[Entry]) -> Position | None:
    """Append if the head still equals `head`. Return the new position, or None.

    This takes fewer round trips to the database than `log_transaction`.
    """
    with connection.cursor() as cursor:
        return _write(LogTransaction(head, entries=entries), cursor)


def _write(log: LogTransaction, cursor: Any) -> Position | None:
    """Number, hash and insert the entries. Return the new position, or None if the head has moved."""
    key_id, key = keyring.get_current_key(Key.Purpose.CHAIN)
    now = datetime.now(UTC)
    stored_time = connection.ops.adapt_datetimefield_value(now)
    prefix = b'{"format":%d,"key":%d,"at":%b,"seq":' % (FORMAT, key_id, msgspec.json.encode(now))
    seq, last_hash, policy_version, ticket_version = log.start_position
    rows = []
    for entry in log.entries:
        seq += 1
        body = b"%b%d,%b" % (prefix, seq, entry.text[1:])
        last_hash = compute_hash(key, last_hash, body)
        rows.append((seq, body.decode(), last_hash, stored_time, *entry.columns))
    if log.changed_parts:
        policy_version += 1
        insert_rows(cursor, "audit_trail", ("version", "parts"), [(policy_version, "\n".join(log.changed_parts))])
        cursor.execute("DELETE FROM audit_trail WHERE version < %s", [policy_version - TRAIL_VERSIONS])
    new_position = Position(seq, last_hash, policy_version, ticket_version + log.tickets_changed)
    head_values = (*new_position, *log.start_position)
    return new_position if insert_if_updated(cursor, MOVE_HEAD, head_values, "audit_event", COLUMNS, rows) else None
