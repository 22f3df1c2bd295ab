"""This module locks single rows, for work that records nothing and so does not take the audit log's lock."""

from django.db.models import Model


def lock_row(row: Model) -> bool:
    """Lock a row until the transaction ends, and return whether it still exists.

    On SQLite this only reads, since a transaction there excludes all other writers anyway.
    """
    locked = type(row)._base_manager.select_for_update(no_key=True).filter(pk=row.pk)
    return bool(locked.values_list("pk"))
