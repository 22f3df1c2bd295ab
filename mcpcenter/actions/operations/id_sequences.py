"""This module keeps the ids of deleted rows unused through a migration, a copy or a restore."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from django.db import connection


@contextmanager
def preserve_last_ids() -> Iterator[None]:
    """Restore each table's last id after the block.

    SQLite alters a table by copying its rows, and then counts on from the highest id that is left. A new user or server
    would get a deleted one's id, and with it their events, browser sessions and files.
    """
    if connection.vendor != "sqlite":
        yield
        return
    with connection.cursor() as cursor:
        cursor.execute("SELECT name, seq FROM sqlite_sequence")
        last_ids = cursor.fetchall()
    try:
        yield
    finally:
        skip_ids(dict(last_ids))


def skip_ids(used: Mapping[str, int]) -> None:
    """Have each of these tables give its new rows only ids above the one that is given for it."""
    with connection.cursor() as cursor:
        for table, last_id in used.items():
            set_last_id(cursor, table, max(last_id, read_last_id(connection, table)))


def read_last_id(source: Any, table: str) -> int:
    """Return the highest id that a table has given, also to deleted rows.

    A new user must not get the number by which events name an old one.
    """
    with source.cursor() as cursor:
        if source.vendor == "sqlite":
            cursor.execute("SELECT max(seq) FROM sqlite_sequence WHERE name = %s", [table])
        else:
            cursor.execute("SELECT pg_sequence_last_value(pg_get_serial_sequence(%s, 'id'))", [table])
        return int(cursor.fetchone()[0] or 0)


def set_last_id(cursor: Any, table: str, last_id: int) -> None:
    """Have the table's next row get the id after `last_id`."""
    if cursor.db.vendor == "sqlite":
        cursor.execute("DELETE FROM sqlite_sequence WHERE name = %s", [table])
        cursor.execute("INSERT INTO sqlite_sequence VALUES (%s, %s)", [table, last_id])
    else:
        cursor.execute("SELECT setval(pg_get_serial_sequence(%s, 'id'), %s, false)", [table, last_id + 1])
