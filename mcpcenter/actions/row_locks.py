"""This module locks rows, for work that records nothing and so does not take the audit log's lock."""

from typing import TypeVar

from django.db.models import Model, QuerySet

M = TypeVar("M", bound=Model)


def lock_row(row: Model) -> bool:
    """Lock a row until the transaction ends, and return whether it still exists.

    On SQLite this only reads, since a transaction there excludes all other writers anyway.
    """
    return bool(lock_rows(type(row)._base_manager.filter(pk=row.pk)))


def lock_rows(rows: QuerySet[M]) -> list[M]:
    """Lock these rows until the transaction ends, and return them."""
    return list(rows.select_for_update(no_key=True).order_by("pk"))
