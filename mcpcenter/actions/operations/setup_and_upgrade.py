"""This module makes a new or old data directory ready: it creates or migrates the tables, and opens the keys."""

import pkgutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.apps import apps
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command
from django.db import DatabaseError, connection
from django.db.migrations.recorder import MigrationRecorder

from audit import keyring, log, master_key
from audit.database import connect_without_pool, exclusive_lock
from audit.models import Key
from mcpcenter.actions import upgrades
from mcpcenter.actions.operations.id_sequences import preserve_last_ids, skip_ids
from mcpcenter.models import Controls, GradeTerms
from mcpcenter.policy.snapshot import DEFAULT_APPROVAL_TERMS
from mcpcenter.queries.servers import home_folders
from mcpcenter.version import VERSION

MigrationName = tuple[str, str]  # The app's label, and the migration's own name.


def prepare_installation() -> None:
    """Bring the database up to date and open its keys. Every command begins with this."""
    with explain_storage_errors():
        migrate()
        log.create_head()
        if _is_initialized():
            keyring.unlock()  # This only reads now, so starting a command does not hold up calls.
        else:
            _initialize()
        upgrades.run_pending()


def _is_initialized() -> bool:
    """Return whether the keys and first rows exist, and no replacement of the master key is half done."""
    return Controls.objects.exists() and Key.objects.exists() and not master_key.get_draft_path().exists()


def _initialize() -> None:
    with log.log_transaction():  # Processes that start together take turns.
        keyring.unlock()
        _controls, is_new = Controls.objects.get_or_create(pk=1)
        if is_new:
            skip_ids(home_folders.find_highest_ids())  # Files may have outlasted an earlier database.
            GradeTerms.objects.bulk_create(
                GradeTerms(grade=grade.value, approvals=terms.approvals)
                for grade, terms in DEFAULT_APPROVAL_TERMS.items()
            )


@contextmanager
def explain_storage_errors() -> Iterator[None]:
    """Turn an error of the disk or the database into one that names the setting to check."""
    try:
        yield
    except OSError as error:
        raise ImproperlyConfigured(f"The data directory (MCPCENTER_DATA_DIR) cannot be used: {error}") from None
    except DatabaseError as error:
        raise ImproperlyConfigured(f"The database (MCPCENTER_DATABASE_URL) cannot be used: {error}") from None


def migrate() -> None:
    """Create the tables or apply the pending migrations. A SQLite database is copied before it is migrated."""
    settings.DATA_DIR.mkdir(mode=0o700, parents=True, exist_ok=True)
    if connection.vendor == "postgresql":
        connect_without_pool().close()  # The pool would wait, and then say only that it has no connection.
    if connection.vendor == "sqlite":
        _create_sqlite_file_if_missing()
    _applied, pending = _read_migrations()
    if not pending:
        return
    with exclusive_lock("prepare"):
        applied, pending = _read_migrations()  # Another process may have migrated meanwhile.
        if not applied:
            _create_tables(pending)
        elif pending:
            if connection.vendor == "sqlite":
                copy_sqlite(create_dated_folder("before-upgrade") / settings.DATABASE_FILE)
            with preserve_last_ids():
                call_command("migrate", verbosity=0, skip_checks=True)


def _create_sqlite_file_if_missing() -> None:
    file = Path(connection.settings_dict["NAME"])
    if file.exists():
        return
    if get_moved_path(file).exists():
        raise ImproperlyConfigured("This center has moved to PostgreSQL. Set MCPCENTER_DATABASE_URL.")
    with exclusive_lock("prepare"):  # Switching a new file to WAL does not wait for others who do the same.
        file.touch(mode=0o600)
        connection.ensure_connection()


def _create_tables(migrations: set[MigrationName]) -> None:
    """Create all tables from the models in one transaction. Replaying every library's migrations would take seconds."""
    recorder = MigrationRecorder(connection)
    recorder.ensure_schema()
    call_command("createcachetable")
    with connection.schema_editor() as editor:
        for model in apps.get_models():
            if not model._meta.proxy:
                editor.create_model(model)
        recorder.migration_qs.bulk_create(recorder.Migration(app=app, name=name) for app, name in sorted(migrations))


def _read_migrations() -> tuple[set[MigrationName], set[MigrationName]]:
    """Return the applied and the pending migrations, by file name, since loading them would slow every command."""
    known = {
        (app.label, module.name)
        for app in apps.get_app_configs()
        for module in pkgutil.iter_modules([str(Path(app.path, "migrations"))])
    }
    applied = set(MigrationRecorder(connection).applied_migrations())
    if newer := sorted(applied - known):
        raise ImproperlyConfigured(
            f"This database is from a newer MCP Center than this one, {VERSION}: it has the migration "
            f"{'.'.join(newer[0])}. Install the newer one, or restore a backup from before the upgrade."
        )
    return applied, known - applied


def get_moved_path(file: Path) -> Path:
    """Return where a SQLite file is kept after the center has moved to PostgreSQL."""
    return file.with_suffix(".moved")


def create_dated_folder(prefix: str) -> Path:
    """Create a folder in the data directory whose name holds the prefix and the current time."""
    return Path(tempfile.mkdtemp(prefix=f"{prefix}-{time.strftime('%Y%m%d-%H%M%S')}-", dir=settings.DATA_DIR))


def copy_sqlite(target: Path) -> None:
    """Write a consistent copy of the SQLite database, which may be in use."""
    with connection.cursor() as cursor:
        cursor.execute("VACUUM INTO %s", [str(target)])
