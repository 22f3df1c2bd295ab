"""These functions return the database and the data directory of the test process to a new installation's state."""

import shutil

from django.conf import settings
from django.contrib.contenttypes.models import ContentType
from django.core.cache import cache
from django.db import connection, transaction

from mcpcenter.actions.operations.setup_and_upgrade import prepare_installation
from mcpcenter.queries.policy_snapshot import snapshot


def reset_installation():
    """Remove all that earlier tests have stored or cached, and prepare the installation as a first start does."""
    _delete_all_rows()
    settings.CHECKPOINT_FILE.unlink(missing_ok=True)
    for folder in (settings.ARCHIVE_DIR, settings.DATA_DIR / "homes"):
        shutil.rmtree(folder, ignore_errors=True)
    snapshot.clear_snapshot_cache()
    ContentType.objects.clear_cache()
    cache.clear()
    if connection.vendor == "sqlite":  # The write-ahead log still holds earlier tests' rows.
        connection.cursor().execute("PRAGMA wal_checkpoint(TRUNCATE)")
    prepare_installation()


def _delete_all_rows():
    """Empty every table.

    Django's `flush` takes many times as long. It creates hundreds of permissions again, which the center does not use,
    and on PostgreSQL it truncates each table, which replaces the table's files.
    """
    tables = connection.introspection.django_table_names(only_existing=True, include_views=False)
    with transaction.atomic(), connection.cursor() as cursor:  # Foreign keys are checked only at the commit.
        for table in tables:
            cursor.execute(f"DELETE FROM {connection.ops.quote_name(table)}")
