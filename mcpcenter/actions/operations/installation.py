"""Bringing a data directory, new or old, to where it can be used."""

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

from audit import keyring, log
from audit.database import connect_without_pool, exclusive_lock
from mcpcenter.actions import upgrades
from mcpcenter.actions.operations.id_sequences import preserve_last_ids, skip_ids
from mcpcenter.models import Controls, GradeTerms
from mcpcenter.policy.snapshot import DEFAULT_APPROVAL_TERMS
from mcpcenter.queries.servers import home_folders
from mcpcenter.version import VERSION


def prepare_installation() -> None:
    with explain_storage_errors():
        migrate()
        log.create_head()
        with log.log_transaction():
            keyring.unlock()
            if Controls.objects.get_or_create(pk=1)[1]:
                skip_ids(home_folders.find_highest_ids())  # Files may have outlasted an earlier database.
                GradeTerms.objects.bulk_create(
                    GradeTerms(grade=grade.value, approvals=terms.approvals)
                    for grade, terms in DEFAULT_APPROVAL_TERMS.items()
                )
        upgrades.run_pending()


@contextmanager
def explain_storage_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ImproperlyConfigured(f"The data directory (MCPCENTER_DATA_DIR) cannot be used: {error}") from None
    except DatabaseError as error:
        raise ImproperlyConfigured(f"The database (MCPCENTER_DATABASE_URL) cannot be used: {error}") from None


def migrate() -> None:
    settings.DATA_DIR.mkdir(mode=0o700, parents=True, exist_ok=True)
    if connection.vendor == "postgresql":
        connect_without_pool().close()  # The pool would wait, and then say only that it has no connection.
    if connection.vendor == "sqlite" and not (file := Path(connection.settings_dict["NAME"])).exists():
        if get_moved_path(file).exists():
            raise ImproperlyConfigured("This center has moved to PostgreSQL. Set MCPCENTER_DATABASE_URL.")
        with exclusive_lock("prepare"):  # Switching a new file to WAL does not wait for others who do the same.
            file.touch(mode=0o600)
            connection.ensure_connection()
    if _migrations()[1]:
        with exclusive_lock("prepare"):
            applied, due = _migrations()
            if not applied:
                _create_tables(due)
            elif due:
                if connection.vendor == "sqlite":
                    copy_sqlite(create_dated_folder("before-upgrade") / settings.DATABASE_FILE)
                with preserve_last_ids():
                    call_command("migrate", verbosity=0, skip_checks=True)


def _create_tables(migrations: set[tuple[str, str]]) -> None:
    """As they are today, all or none. Replaying every library's history would take seconds."""
    recorder = MigrationRecorder(connection)
    recorder.ensure_schema()
    call_command("createcachetable")
    with connection.schema_editor() as editor:
        for model in apps.get_models():
            if not model._meta.proxy:
                editor.create_model(model)
        recorder.migration_qs.bulk_create(recorder.Migration(app=app, name=name) for app, name in sorted(migrations))


def _migrations() -> tuple[set[tuple[str, str]], set[tuple[str, str]]]:
    """Those applied and those due. It goes by the files' names, since loading them all would slow every command."""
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
    return file.with_suffix(".moved")


def create_dated_folder(what: str) -> Path:
    return Path(tempfile.mkdtemp(prefix=f"{what}-{time.strftime('%Y%m%d-%H%M%S')}-", dir=settings.DATA_DIR))


def copy_sqlite(to: Path) -> None:
    with connection.cursor() as cursor:
        cursor.execute("VACUUM INTO %s", [str(to)])
