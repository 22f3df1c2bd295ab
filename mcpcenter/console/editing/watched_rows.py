"""This module detects a change to the rows that a request read before it took the audit log's lock."""

from collections import defaultdict
from collections.abc import Iterable

from mcpcenter.actions.row_writes import Conflict
from mcpcenter.models import AuditedModel
from mcpcenter.models.base import format_edit_conflict


class RowsChanged(Conflict):
    """A row was changed or deleted while the request that had read it was being processed."""


class WatchedRows:
    """This class remembers rows as they were read, and compares them with the stored ones."""

    def __init__(self) -> None:
        self._rows_by_table = defaultdict[type[AuditedModel], list[tuple[AuditedModel, str]]](list)

    def add(self, rows: Iterable[AuditedModel]) -> None:
        for row in rows:
            self._rows_by_table[type(row)].append((row, _format_columns(row)))

    def require_unchanged(self) -> None:
        """Raise RowsChanged if a watched row is gone, or is no longer stored as it was read."""
        for table, rows in self._rows_by_table.items():
            stored_rows = table._default_manager.in_bulk([row.pk for row, _columns in rows])
            for row, columns in rows:
                if row.pk not in stored_rows or _format_columns(stored_rows[row.pk]) != columns:
                    raise RowsChanged(format_edit_conflict(row))


def _format_columns(row: AuditedModel) -> str:
    """Return all of a row's values as text. The revision is not enough: a first discovery does not raise a server's."""
    return repr([getattr(row, field.attname) for field in row._meta.fields])
