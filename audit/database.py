"""This module hides how SQLite and PostgreSQL differ in locks, consistent reads and fast inserts."""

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
    """Open a PostgreSQL connection outside the pool, in autocommit mode and with no lock timeout."""
    parameters = connection.get_connection_params() | {"autocommit": True, "options": "-c lock_timeout=0"}
    with connection.wrap_database_errors:
        return cast(Any, connection).Database.connect(**parameters)


@contextmanager
def exclusive_lock(name: str, *, wait: bool = True) -> Iterator[bool]:
    """Hold a named lock, shared by all processes and machines, until the block ends or the process dies.

    Yield whether the lock was acquired, which can only be false without `wait`.
    """
    if connection.vendor == "postgresql":
        function = "pg_advisory_lock" if wait else "pg_try_advisory_lock"
        lock_id = crc32(f"mcpcenter {name}".encode())
        # The lock needs a connection of its own, because Django's goes back to the pool whenever slow work begins.
        with connection.wrap_database_errors, connect_without_pool() as lock_connection:
            yield lock_connection.execute(f"SELECT {function}({lock_id})").fetchone()[0] is not False
        return
    with FileLock(settings.DATA_DIR / f"{name}.lock") as lock:
        if wait:
            lock.acquire_blocking()
        yield wait or lock.try_acquire()


@contextmanager
def consistent_read(database: Any = connection) -> Iterator[None]:
    """Make all reads in the block see the same state. `atomic` would take SQLite's write lock, and stop calls."""
    with database.cursor() as cursor:
        cursor.execute("BEGIN ISOLATION LEVEL REPEATABLE READ" if database.vendor == "postgresql" else "BEGIN")
        try:
            yield
        finally:
            cursor.execute("ROLLBACK")


def quote_columns(columns: Sequence[str]) -> str:
    """Return the column names as a quoted, comma-separated list for SQL."""
    return ", ".join(f'"{column}"' for column in columns)


def insert_if_updated(
    cursor: Any, update: str, values: Sequence[Any], table: str, columns: Sequence[str], rows: Rows
) -> bool:
    """Run an UPDATE of one row and, only if it finds that row, insert `rows` with it. Return whether it did."""
    if cursor.db.vendor != "postgresql" or len(rows) > ROWS_PER_INSERT:
        with transaction.atomic(savepoint=False):
            cursor.execute(update, values)
            is_updated = bool(cursor.rowcount)
            if is_updated:
                insert_rows(cursor, table, columns, rows)
        return is_updated
    statement = (  # A single statement needs no transaction around it.
        f"WITH updated AS ({update} RETURNING 1), inserted AS (INSERT INTO {table} "
        f"SELECT given.* FROM updated, json_populate_recordset(NULL::{table}, %s) given) SELECT FROM updated"
    )
    records = [{name: value for name, value in zip(columns, row, strict=True) if value is not None} for row in rows]
    with cursor.db.wrap_database_errors, cursor.db.Database.Cursor(cursor.db.connection) as driver_cursor:
        driver_cursor.execute(statement, [*values, msgspec.json.encode(records).decode()], prepare=True)
        return bool(driver_cursor.rowcount)


def insert_rows(cursor: Any, table: str, columns: Sequence[str], rows: Rows) -> None:
    """Insert many rows in the fastest way that the database offers."""
    column_list = quote_columns(columns)
    if cursor.db.vendor == "postgresql":
        with cursor.db.wrap_database_errors, cursor.copy(f"COPY {table} ({column_list}) FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)
        return
    # One statement takes many rows, because `executemany` would give up the interpreter's lock at each row.
    row_placeholders = "(" + ",".join("?" * len(columns)) + ")"
    for start in range(0, len(rows), ROWS_PER_INSERT):
        batch = rows[start : start + ROWS_PER_INSERT]
        placeholders = ",".join([row_placeholders] * len(batch))
        with cursor.db.wrap_database_errors:  # Django's cursor is bypassed, as it would rewrite each placeholder.
            cursor.db.connection.execute(f"INSERT INTO {table} ({column_list}) VALUES {placeholders}", [*chain(*batch)])
