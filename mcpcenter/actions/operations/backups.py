"""This module makes and restores backups, and moves a center from SQLite to PostgreSQL.

A backup is a tar file of a SQLite database, the archive and the checkpoints, whichever database it was made from.
"""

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
from mcpcenter.actions.change_events import record_event
from mcpcenter.actions.operations.after_restore import pause_after_restore
from mcpcenter.actions.operations.database_copy import copy_all_tables, use_data_folder
from mcpcenter.actions.operations.id_sequences import read_last_id, skip_ids
from mcpcenter.actions.operations.setup_and_upgrade import (
    copy_sqlite,
    create_dated_folder,
    get_moved_path,
    migrate,
    prepare_installation,
)
from mcpcenter.models import Verification
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.servers import home_folders


def create_backup(file: Path, progress: ProgressCallback, *, by: Actor) -> None:
    """Write a backup while the center may be running. The file appears only once it is complete."""
    record_event("center.backed_up", by=by, file=file.name)
    with _create_scratch_folder() as folder, tempfile.NamedTemporaryFile(dir=file.parent, prefix=file.name) as draft:
        with archive.lock():
            if settings.CHECKPOINT_FILE.exists():  # It is copied first, so that no checkpoint is ahead of the database.
                shutil.copy(settings.CHECKPOINT_FILE, folder)
            _copy_database(folder, progress)
            with tarfile.open(fileobj=draft, mode="w:gz", compresslevel=1) as tar:
                for path in folder.iterdir():
                    tar.add(path, path.name)
                for path in archive.list_files():
                    tar.add(path, f"archive/{path.name}")
        draft.flush()
        os.fsync(draft.fileno())
        file.hardlink_to(draft.name)


@contextmanager
def _create_scratch_folder() -> Iterator[Path]:
    settings.DATA_DIR.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=settings.DATA_DIR) as folder:
        yield Path(folder)


def _copy_database(folder: Path, progress: ProgressCallback) -> None:
    """Copy the center's database to a SQLite file in the folder."""
    if connection.vendor == "sqlite":
        copy_sqlite(folder / settings.DATABASE_FILE)
        return
    source = connections[DEFAULT_DB_ALIAS]
    with use_data_folder(folder) as target:
        migrate()
        copy_all_tables(source, target, progress)


@dataclass(frozen=True, slots=True)
class RestoreResult:
    """The result holds the verification of the restored log, and the folder with the data that was replaced, if any."""

    verification: Verification
    replaced: Path | None


def restore_backup(file: Path, progress: ProgressCallback, *, replace: bool, by: Actor) -> RestoreResult:
    """Restore a backup. It is made ready in a scratch folder first, so a bad file or a wrong key changes nothing."""
    with _create_scratch_folder() as folder:
        has_data = _require_stopped_and_check_for_data()
        if has_data and not replace:
            raise ValidationError(_("This center holds data. Give --replace to put the backup in its place."))
        _unpack(file, folder)
        used_ids = _find_used_ids()
        with use_data_folder(folder) as source:
            prepare_installation()
            skip_ids(used_ids)
            verification = verify_log(progress)
            pause_after_restore(file.name, by=by)
        replaced = _set_aside_current_data(progress) if has_data else None
        _install_database(source, progress)
        _install_log_files(folder)
    checkpoints.write()
    return RestoreResult(verification, replaced)


def _find_used_ids() -> dict[str, int]:
    """Return the highest ids of users and servers so far. Their files go by id, and stay after a restore."""
    used = home_folders.find_highest_ids()
    with suppress(DatabaseError):  # There may be no database, or a damaged one.
        used = {table: max(highest, read_last_id(connection, table)) for table, highest in used.items()}
    return used


def _require_stopped_and_check_for_data() -> bool:
    """Return whether a restore would replace any data. Raise ValidationError while the center runs."""
    try:
        if Head._meta.db_table not in connection.introspection.table_names():
            return settings.CHECKPOINT_FILE.exists()
        require_no_running_process()
        return Head.objects.filter(seq__gt=0).exists()
    except DatabaseError:
        if connection.vendor != "sqlite":
            raise
        return True  # The file is damaged, which is what backups are for.


def _unpack(file: Path, folder: Path) -> None:
    text = _("The file is damaged, or is no backup (%(why)s).")
    try:
        with gzip.open(file) as stream, tarfile.open(fileobj=stream, mode="r|") as tar:
            tar.extractall(folder, filter="data")
            stream.read()  # The checksum comes last, and is checked only when it is read.
    except (tarfile.TarError, gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValidationError(text % {"why": error}) from None
    if not (folder / settings.DATABASE_FILE).is_file():
        raise ValidationError(text % {"why": "no database"})


def _set_aside_current_data(progress: ProgressCallback) -> Path:
    """Move the center's data to a new folder and return it. With the master key, it works as a data directory."""
    folder = create_dated_folder("replaced")
    files = [settings.CHECKPOINT_FILE]
    if connection.vendor == "sqlite":
        connection.close()
        database_file = Path(connection.settings_dict["NAME"])
        files += database_file.parent.glob(f"{database_file.name}*")
    else:
        migrate()
        _copy_database(folder, progress)
    (folder / "archive").mkdir()
    for path in filter(Path.exists, [*files, *archive.list_files()]):
        shutil.move(path, folder / "archive" if path.parent == settings.ARCHIVE_DIR else folder)
    return folder


def _install_database(source: Any, progress: ProgressCallback) -> None:
    """Make the contents of a SQLite database the center's own."""
    if connection.vendor == "sqlite":
        connection.close()
        Path(source.settings_dict["NAME"]).chmod(0o600)
        shutil.move(source.settings_dict["NAME"], connection.settings_dict["NAME"])
    else:
        migrate()
        with closing(source):
            copy_all_tables(source, connections[DEFAULT_DB_ALIAS], progress)


def _install_log_files(folder: Path) -> None:
    """Make the checkpoints and the archive in an unpacked backup the center's own."""
    settings.CHECKPOINT_FILE.unlink(missing_ok=True)
    checkpoint_file = folder / settings.CHECKPOINT_FILE.name
    if checkpoint_file.exists():
        shutil.move(checkpoint_file, settings.CHECKPOINT_FILE)
    if (folder / "archive").exists():
        shutil.copytree(folder / "archive", settings.ARCHIVE_DIR, dirs_exist_ok=True)


def move_to_postgresql(progress: ProgressCallback, *, by: Actor) -> Path:
    """Copy the SQLite database into the empty PostgreSQL one, and return where the SQLite file is kept."""
    file: Path = settings.DATA_DIR / settings.DATABASE_FILE
    if connection.vendor != "postgresql" or not file.exists():
        raise ValidationError(_("Set MCPCENTER_DATABASE_URL to the new database, and MCPCENTER_DATA_DIR as it was."))
    migrate()
    if Head.objects.filter(seq__gt=0).exists():
        raise ValidationError(_("The PostgreSQL database holds a center already. Give an empty one."))
    with use_data_folder(settings.DATA_DIR) as source:
        prepare_installation()
        require_no_running_process()
    _install_database(source, progress)
    record_event("center.moved", by=by)
    return file.rename(get_moved_path(file))
