"""Copying the whole center between SQLite and PostgreSQL."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from django.apps import apps
from django.conf import settings
from django.core.management.color import no_style
from django.db import DEFAULT_DB_ALIAS, connections, models
from django.db.backends.sqlite3.base import DatabaseWrapper

from audit.database import consistent_read, insert_rows
from audit.verify import ProgressCallback
from mcpcenter.actions.operations.id_sequences import read_last_id, set_last_id

PAGE_SIZE = 2000

UNCONVERTED_FIELDS = (models.CharField, models.TextField, models.IntegerField, models.FloatField)


@contextmanager
def use_data_folder(folder: Path) -> Iterator[Any]:
    """Has this thread work on the SQLite database, archive and checkpoints in a folder. Gives that database."""
    usual = connections[DEFAULT_DB_ALIAS], settings.ARCHIVE_DIR, settings.CHECKPOINT_FILE
    described = {"ENGINE": "django.db.backends.sqlite3", "NAME": folder / settings.DATABASE_FILE, "OPTIONS": {}}
    other = connections[DEFAULT_DB_ALIAS] = DatabaseWrapper(usual[0].settings_dict | described)
    settings.ARCHIVE_DIR, settings.CHECKPOINT_FILE = folder / "archive", folder / usual[2].name
    try:
        yield other
    finally:
        other.close()
        connections[DEFAULT_DB_ALIAS], settings.ARCHIVE_DIR, settings.CHECKPOINT_FILE = usual


def copy_all_tables(source: Any, target: Any, advance: ProgressCallback) -> None:
    """In place of all that the target holds, or not at all. Both have today's tables."""
    tables = list(apps.get_models(include_auto_created=True))
    tables = [model for model in tables if not model._meta.proxy]
    with consistent_read(source), target.cursor() as cursor:
        total, done = sum(_count(source, model) for model in tables), 0
        cursor.execute("BEGIN")
        for statement in target.ops.sql_flush(no_style(), [model._meta.db_table for model in tables]):
            cursor.execute(statement)
        for model in tables:
            columns = [str(field.column) for field in model._meta.concrete_fields]
            for rows in _pages(source, target, model):
                insert_rows(cursor, model._meta.db_table, columns, rows)
                advance(done := done + len(rows), total)
            if isinstance(model._meta.pk, models.AutoField):
                set_last_id(cursor, model._meta.db_table, read_last_id(source, model._meta.db_table))
        cursor.execute("COMMIT")


def _count(source: Any, model: Any) -> int:
    with source.cursor() as cursor:
        cursor.execute(f"SELECT count(*) FROM {model._meta.db_table}")
        return int(cursor.fetchone()[0])


def _pages(source: Any, target: Any, model: Any) -> Iterator[list[list[Any]]]:
    fields = model._meta.concrete_fields
    rest = rows = model._base_manager.order_by(model._meta.pk.attname).values_list(*(field.attname for field in fields))
    converted = [(at, field) for at, field in enumerate(fields) if not isinstance(field, UNCONVERTED_FIELDS)]
    while page := list(map(list, rest[:PAGE_SIZE].query.get_compiler(connection=source).results_iter())):
        rest = rows.filter(pk__gt=page[-1][fields.index(model._meta.pk)])
        for row in page:
            for at, field in converted:
                row[at] = field.get_db_prep_save(row[at], target)
        yield page
