"""This module copies all tables between SQLite and PostgreSQL."""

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
# Both databases take the values of these fields as Python has them.
UNCONVERTED_FIELDS = (models.CharField, models.TextField, models.IntegerField, models.FloatField)


@contextmanager
def use_data_folder(folder: Path) -> Iterator[Any]:
    """Have this thread work on the SQLite database, archive and checkpoints in a folder. Yield that database."""
    usual_database = connections[DEFAULT_DB_ALIAS]
    usual_archive_dir = settings.ARCHIVE_DIR
    usual_checkpoint_file = settings.CHECKPOINT_FILE
    overrides = {"ENGINE": "django.db.backends.sqlite3", "NAME": folder / settings.DATABASE_FILE, "OPTIONS": {}}
    database = DatabaseWrapper(usual_database.settings_dict | overrides)
    connections[DEFAULT_DB_ALIAS] = database
    settings.ARCHIVE_DIR = folder / "archive"
    settings.CHECKPOINT_FILE = folder / usual_checkpoint_file.name
    try:
        yield database
    finally:
        database.close()
        connections[DEFAULT_DB_ALIAS] = usual_database
        settings.ARCHIVE_DIR = usual_archive_dir
        settings.CHECKPOINT_FILE = usual_checkpoint_file


def copy_all_tables(source: Any, target: Any, progress: ProgressCallback) -> None:
    """Replace all that the target holds with the source's rows, in one transaction. Both must be fully migrated."""
    tables = [model for model in apps.get_models(include_auto_created=True) if not model._meta.proxy]
    with consistent_read(source), target.cursor() as cursor:
        total = sum(_count_rows(source, model) for model in tables)
        copied = 0
        cursor.execute("BEGIN")
        for statement in target.ops.sql_flush(no_style(), [model._meta.db_table for model in tables]):
            cursor.execute(statement)
        for model in tables:
            columns = [str(field.column) for field in model._meta.concrete_fields]
            for rows in _read_pages(source, target, model):
                insert_rows(cursor, model._meta.db_table, columns, rows)
                copied += len(rows)
                progress(copied, total)
            if isinstance(model._meta.pk, models.AutoField):
                set_last_id(cursor, model._meta.db_table, read_last_id(source, model._meta.db_table))
        cursor.execute("COMMIT")


def _count_rows(source: Any, model: Any) -> int:
    with source.cursor() as cursor:
        cursor.execute(f"SELECT count(*) FROM {model._meta.db_table}")
        return int(cursor.fetchone()[0])


def _read_pages(source: Any, target: Any, model: Any) -> Iterator[list[list[Any]]]:
    """Yield the table's rows from the source a page at a time, with values in the form that the target stores."""
    fields = model._meta.concrete_fields
    pk_index = fields.index(model._meta.pk)
    to_convert = [(index, field) for index, field in enumerate(fields) if not isinstance(field, UNCONVERTED_FIELDS)]
    all_rows = model._base_manager.order_by(model._meta.pk.attname).values_list(*(field.attname for field in fields))
    remaining = all_rows
    while True:
        compiler = remaining[:PAGE_SIZE].query.get_compiler(connection=source)
        page = [list(row) for row in compiler.results_iter()]
        if not page:
            return
        remaining = all_rows.filter(pk__gt=page[-1][pk_index])
        for row in page:
            for index, field in to_convert:
                row[index] = field.get_db_prep_save(row[index], target)
        yield page
