"""This module locks rows, for work that records nothing and so does not need the audit log's lock."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import transaction
from django.db.models import Model

from audit.log import log_transaction


@contextmanager
def locking_rows(*rows: Model) -> Iterator[bool]:
    """Open a transaction in which these rows cannot be deleted, and yield whether they all still exist.

    A change may lock rows in any order. So for more than one row, this takes the log's lock first, as every change
    does, or the two could deadlock.
    """
    with log_transaction() if len(rows) > 1 else transaction.atomic():
        yield all(map(lock_row, rows))


def lock_row(row: Model) -> bool:
    """Lock a row until the transaction ends, and return whether it still exists.

    On SQLite this only reads, since a transaction there excludes all other writers anyway.
    """
    return bool(type(row)._base_manager.filter(pk=row.pk).select_for_update(no_key=True))
