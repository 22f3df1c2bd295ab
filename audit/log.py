"""Appending to the log, in the transaction of whatever is being recorded."""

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

TRAIL_VERSIONS = MAX_CHANGED_PARTS = 500
HEAD_COLUMNS = "seq, hash, policy_version, ticket_version"
READ_HEAD = f"SELECT {HEAD_COLUMNS} FROM audit_head"
MOVE_HEAD = f"UPDATE audit_head SET ({HEAD_COLUMNS}) = (%s, %s, %s, %s) WHERE ({HEAD_COLUMNS}) = (%s, %s, %s, %s)"


class Position(NamedTuple):
    seq: int
    hash: str
    policy_version: int
    ticket_version: int


class Entry:
    """An event before it has its place. It is serialised here, so that a bad one fails its author alone."""

    __slots__ = ("columns", "text")

    def __init__(self, kind: str, fields: dict[str, Any]) -> None:
        fields = {"kind": kind, **fields}
        self.text = msgspec.json.encode(fields)
        self.columns = extract_search_columns(fields, self.text)


@dataclass(slots=True)
class LogTransaction:
    """The head as it was found, and what is to be appended to it."""

    start_position: Position
    end_position: Position | None = None  # Once it is written.
    changed_parts: set[str] = field(default_factory=set)  # Of the policy, under names that mean nothing here.
    tickets_changed: bool = False
    entries: list[Entry] = field(default_factory=list)

    def append(self, entry: Entry) -> int:
        self.entries.append(entry)
        return self.start_position.seq + len(self.entries)


_open: ContextVar[LogTransaction | None] = ContextVar("recording", default=None)


def create_head() -> None:
    Head.objects.get_or_create(pk=1)


def read_versions() -> tuple[int, int]:
    """The policy's and the tickets' versions."""
    with connection.cursor() as cursor:
        cursor.execute(READ_HEAD)
        _seq, _hash, policy_version, ticket_version = cursor.fetchone()
    return policy_version, ticket_version


def get_uncommitted_parts() -> set[str]:
    """Of the policy, that the open recording has changed and others cannot see yet."""
    log = _open.get()
    return log.changed_parts if log else set()


def find_changed_parts(after: int, last: int) -> set[str] | None:
    """Between two versions of the policy, and in the open recording. None if that is no longer known."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT parts FROM audit_trail WHERE version > %s AND version <= %s", (after, last))
        steps = [row[0].split("\n") for row in cursor.fetchall()]
    parts = get_uncommitted_parts().union(*steps)
    return parts if len(steps) == last - after and len(parts) <= MAX_CHANGED_PARTS else None


def join_log_transaction() -> AbstractContextManager[LogTransaction]:
    """For one who only appends, and so needs no savepoint of its own."""
    return nullcontext(outer) if (outer := _open.get()) else log_transaction()


@contextmanager
def log_transaction() -> Iterator[LogTransaction]:
    """A transaction that holds the head. No call starts meanwhile, so keep it short. It may be nested."""
    if outer := _open.get():
        kept = len(outer.entries)
        try:
            with transaction.atomic():
                yield outer
        except BaseException:
            del outer.entries[kept:]
            raise
        return
    with transaction.atomic(), connection.cursor() as cursor:
        # On SQLite the transaction's BEGIN IMMEDIATE is the lock.
        cursor.execute(READ_HEAD + (" FOR UPDATE" if connection.vendor == "postgresql" else ""))
        log = LogTransaction(Position(*cursor.fetchone()))
        keyring.refresh_current_keys(log.start_position.policy_version)
        reset = _open.set(log)
        try:
            yield log
        finally:
            _open.reset(reset)
        if log.entries or log.changed_parts or log.tickets_changed:
            log.end_position = _write(log, cursor)
            if log.end_position is None:  # The change must not commit without its events.
                raise DatabaseError("The log's head moved while it was locked.")


def append_at(head: Position, entries: list[Entry]) -> Position | None:
    """Only if the head is still there, and then its new place. It spares a recording's trips to the database."""
    with connection.cursor() as cursor:
        return _write(LogTransaction(head, entries=entries), cursor)


def _write(log: LogTransaction, cursor: Any) -> Position | None:
    key_id, key = keyring.get_current_key(Key.Purpose.CHAIN)
    now = datetime.now(UTC)
    stored_time = connection.ops.adapt_datetimefield_value(now)
    opening = b'{"format":%d,"key":%d,"at":%b,"seq":' % (FORMAT, key_id, msgspec.json.encode(now))
    seq, last_hash, policy_version, ticket_version = log.start_position
    rows = []
    for entry in log.entries:
        seq += 1
        body = b"%b%d,%b" % (opening, seq, entry.text[1:])
        last_hash = compute_hash(key, last_hash, body)
        rows.append((seq, body.decode(), last_hash, stored_time, *entry.columns))
    if log.changed_parts:
        policy_version += 1
        insert_rows(cursor, "audit_trail", ("version", "parts"), [(policy_version, "\n".join(log.changed_parts))])
        cursor.execute("DELETE FROM audit_trail WHERE version < %s", [policy_version - TRAIL_VERSIONS])
    moved = Position(seq, last_hash, policy_version, ticket_version + log.tickets_changed)
    return (
        moved
        if insert_if_updated(cursor, MOVE_HEAD, (*moved, *log.start_position), "audit_event", COLUMNS, rows)
        else None
    )
