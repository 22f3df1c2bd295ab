"""A backup is a tar file of a SQLite database, the archive and the checkpoints, whichever database made it."""

import gzip
import os
import shutil
import tarfile
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import DEFAULT_DB_ALIAS, DatabaseError, connection, connections
from django.utils.translation import gettext as _

from audit import archive, checkpoints
from audit.models import Head
from audit.verify import ProgressCallback
from mcpcenter.actions.audit_log.verification_and_retention import verify_log
from mcpcenter.actions.calls.leases import require_no_running_process
from mcpcenter.actions.changes import record_event
from mcpcenter.actions.operations import after_restore
from mcpcenter.actions.operations.database_copy import copy_all_tables, use_data_folder
from mcpcenter.actions.operations.id_sequences import read_last_id, skip_ids
from mcpcenter.actions.operations.installation import (
    copy_sqlite,
    create_dated_folder,
    get_moved_path,
    migrate,
    prepare_installation,
)
from mcpcenter.models import Verification
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.servers import home_folders


def create_backup(file: Path, advance: ProgressCallback, *, by: Actor) -> None:
    record_event("center.backed_up", by=by, file=file.name)
    with _scratch() as folder, tempfile.NamedTemporaryFile(dir=file.parent, prefix=file.name) as draft:
        with archive.lock():
            if settings.CHECKPOINT_FILE.exists():  # First, so that none is ahead of the database.
                shutil.copy(settings.CHECKPOINT_FILE, folder)
            _copy_database(folder, advance)
            with tarfile.open(fileobj=draft, mode="w:gz", compresslevel=1) as packed:
                for part in folder.iterdir():
                    packed.add(part, part.name)
                for part in archive.list_files():
                    packed.add(part, f"archive/{part.name}")
        draft.flush()
        os.fsync(draft.fileno())
        file.hardlink_to(draft.name)


@contextmanager
def _scratch() -> Iterator[Path]:
    settings.DATA_DIR.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=settings.DATA_DIR) as folder:
        yield Path(folder)


def _copy_database(folder: Path, advance: ProgressCallback) -> None:
    if connection.vendor == "sqlite":
        return copy_sqlite(folder / settings.DATABASE_FILE)
    source = connections[DEFAULT_DB_ALIAS]
    with use_data_folder(folder) as target:
        migrate()
        return copy_all_tables(source, target, advance)


@dataclass(frozen=True, slots=True)
class RestoreResult:
    verification: Verification
    replaced: Path | None


def restore_backup(file: Path, advance: ProgressCallback, *, replace: bool, by: Actor) -> RestoreResult:
    """All is made ready beside the center first, so a bad file or a wrong key changes nothing."""
    with _scratch() as folder:
        if (is_in_use := _is_in_use()) and not replace:
            raise ValidationError(_("This center holds data. Give --replace to put the backup in its place."))
        _unpack(file, folder)
        used_ids = _used_ids()
        with use_data_folder(folder) as source:
            prepare_installation()
            skip_ids(used_ids)
            verification = verify_log(advance)
            after_restore.pause_after_restore(file.name, by=by)
        replaced = _put_aside(advance) if is_in_use else None
        _install(source, advance)
        settings.CHECKPOINT_FILE.unlink(missing_ok=True)
        for kept in folder.glob(settings.CHECKPOINT_FILE.name):
            shutil.move(kept, settings.CHECKPOINT_FILE)
        if (folder / "archive").exists():
            shutil.copytree(folder / "archive", settings.ARCHIVE_DIR, dirs_exist_ok=True)
    checkpoints.write()
    return RestoreResult(verification, replaced)


def _used_ids() -> dict[str, int]:
    """Return the highest ids of users and servers so far. Their files go by id, and stay after a restore."""
    used = home_folders.find_highest_ids()
    with suppress(DatabaseError):  # There may be no database, or a damaged one.
        used = {table: max(of_files, read_last_id(connection, table)) for table, of_files in used.items()}
    return used


def _is_in_use() -> bool:
    """Also refuses while the center runs."""
    try:
        if Head._meta.db_table not in connection.introspection.table_names():
            return settings.CHECKPOINT_FILE.exists()
        require_no_running_process()
        return Head.objects.filter(seq__gt=0).exists()
    except DatabaseError:
        if connection.vendor != "sqlite":
            raise
        return True  # It is damaged, which is what backups are for.


def _unpack(file: Path, folder: Path) -> None:
    try:
        with gzip.open(file) as stream, tarfile.open(fileobj=stream, mode="r|") as packed:
            packed.extractall(folder, filter="data")
            stream.read()  # Its checksum comes last.
    except (tarfile.TarError, gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValidationError(_("The file is damaged, or is no backup (%(why)s).") % {"why": error}) from None
    if not (folder / settings.DATABASE_FILE).is_file():
        raise ValidationError(_("The file is damaged, or is no backup (%(why)s).") % {"why": "no database"})


def _put_aside(advance: ProgressCallback) -> Path:
    """With the master key, the folder is a data directory that works."""
    folder = create_dated_folder("replaced")
    files = [settings.CHECKPOINT_FILE]
    if connection.vendor == "sqlite":
        connection.close()
        live = Path(connection.settings_dict["NAME"])
        files += live.parent.glob(f"{live.name}*")
    else:
        migrate()
        _copy_database(folder, advance)
    (folder / "archive").mkdir()
    for part in filter(Path.exists, [*files, *archive.list_files()]):
        shutil.move(part, folder / "archive" if part.parent == settings.ARCHIVE_DIR else folder)
    return folder


def _install(source: Any, advance: ProgressCallback) -> None:
    if connection.vendor == "sqlite":
        connection.close()
        Path(source.settings_dict["NAME"]).chmod(0o600)
        shutil.move(source.settings_dict["NAME"], connection.settings_dict["NAME"])
    else:
        migrate()
        with closing(source):
            copy_all_tables(source, connections[DEFAULT_DB_ALIAS], advance)


def move_to_postgresql(advance: ProgressCallback, *, by: Actor) -> Path:
    """Returns where the SQLite database is kept."""
    file: Path = settings.DATA_DIR / settings.DATABASE_FILE
    if connection.vendor != "postgresql" or not file.exists():
        raise ValidationError(_("Set MCPCENTER_DATABASE_URL to the new database, and MCPCENTER_DATA_DIR as it was."))
    migrate()
    if Head.objects.filter(seq__gt=0).exists():
        raise ValidationError(_("The PostgreSQL database holds a center already. Give an empty one."))
    with use_data_folder(settings.DATA_DIR) as source:
        prepare_installation()
        require_no_running_process()
    _install(source, advance)
    record_event("center.moved", by=by)
    return file.rename(get_moved_path(file))
