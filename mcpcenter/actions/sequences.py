"""Keeping the ids of deleted rows unused through a migration."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connection


@contextmanager
def keeping_last_ids() -> Iterator[None]:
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
        with connection.cursor() as cursor:
            for table, last in last_ids:
                cursor.execute("UPDATE sqlite_sequence SET seq = max(seq, %s) WHERE name = %s", [last, table])
                if cursor.rowcount == 0:
                    cursor.execute("INSERT INTO sqlite_sequence VALUES (%s, %s)", [table, last])
