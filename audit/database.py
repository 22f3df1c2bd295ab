"""What SQLite and PostgreSQL do differently: locks, steady reads and fast inserts."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any, cast
from zlib import crc32

import msgspec
from django.conf import settings
from django.db import connection, transaction

from audit.file_lock import FileLock

Rows = Sequence[Sequence[Any]]
ROWS_PER_INSERT = 256


def connect_without_pool() -> Any:
    """To PostgreSQL, past the pool."""
    parameters = connection.get_connection_params() | {"autocommit": True, "options": "-c lock_timeout=0"}
    with connection.wrap_database_errors:
        return cast(Any, connection).Database.connect(**parameters)


@contextmanager
def exclusive_lock(name: str, *, wait: bool = True) -> Iterator[bool]:
    """One holder among all processes and machines, until it ends or dies. Without `wait`, says whether it got it."""
    if connection.vendor == "postgresql":
        # On a connection of its own, because Django's goes back to the pool whenever slow work begins.
        with connection.wrap_database_errors, connect_without_pool() as own:
            taking = f"SELECT pg_{'' if wait else 'try_'}advisory_lock({crc32(f'mcpcenter {name}'.encode())})"
            yield own.execute(taking).fetchone()[0] is not False
        return
    with FileLock(settings.DATA_DIR / f"{name}.lock") as lock:
        if wait:
            lock.acquire_blocking()
        yield wait or lock.try_acquire()


@contextmanager
def consistent_read(database: Any = connection) -> Iterator[None]:
    """All reads inside see the same state. `atomic` would take SQLite's write lock, and stop calls."""
    with database.cursor() as cursor:
        cursor.execute("BEGIN ISOLATION LEVEL REPEATABLE READ" if database.vendor == "postgresql" else "BEGIN")
        try:
            yield
        finally:
            cursor.execute("ROLLBACK")


def quote_columns(columns: Sequence[str]) -> str:
    return ", ".join(f'"{column}"' for column in columns)


def insert_if_updated(
    cursor: Any, update: str, values: Sequence[Any], table: str, columns: Sequence[str], rows: Rows
) -> bool:
    """The rows are inserted together with an update of one row, or not at all if that finds none."""
    if cursor.db.vendor != "postgresql" or len(rows) > ROWS_PER_INSERT:
        with transaction.atomic(savepoint=False):
            cursor.execute(update, values)
            if updated := cursor.rowcount:
                insert_rows(cursor, table, columns, rows)
        return bool(updated)
    statement = (  # Being one, it needs no transaction around it.
        f"WITH updated AS ({update} RETURNING 1), inserted AS (INSERT INTO {table} "
        f"SELECT given.* FROM updated, json_populate_recordset(NULL::{table}, %s) given) SELECT FROM updated"
    )
    records = [{name: value for name, value in zip(columns, row, strict=True) if value is not None} for row in rows]
    with cursor.db.wrap_database_errors, cursor.db.Database.Cursor(cursor.db.connection) as preparing:
        preparing.execute(statement, [*values, msgspec.json.encode(records).decode()], prepare=True)
        return bool(preparing.rowcount)


def insert_rows(cursor: Any, table: str, columns: Sequence[str], rows: Rows) -> None:
    if cursor.db.vendor == "postgresql":
        with cursor.db.wrap_database_errors, cursor.copy(f"COPY {table} ({quote_columns(columns)}) FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)
        return
    # One statement for many rows: `executemany` would give up the interpreter's lock at each row.
    for start in range(0, len(rows), ROWS_PER_INSERT):
        some = rows[start : start + ROWS_PER_INSERT]
        marks = ",".join(["(" + ",".join("?" * len(columns)) + ")"] * len(some))
        with cursor.db.wrap_database_errors:  # Past Django's cursor, which would rewrite each mark.
            cursor.db.connection.execute(
                f"INSERT INTO {table} ({quote_columns(columns)}) VALUES {marks}", [*chain(*some)]
            )
