"""A data directory is created, migrated or refused when a command starts."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder

from mcpcenter.actions.operations.database_copy import use_data_folder
from mcpcenter.actions.operations.setup_and_upgrade import migrate, prepare_installation
from tests.support import make_sample
from tests.support.hosts import get_text
from tests.support.installation import POSTGRESQL_URL
from tests.support.released_samples import read_sample_notes, unpack_released_sample


@pytest.mark.parametrize("file", sorted(make_sample.FOLDER.iterdir()), ids=lambda file: file.name)
def test_what_a_release_stored_opens_whole(installed, shop, file):
    with unpack_released_sample(installed, file):
        notes = read_sample_notes(installed)
    assert installed.output("apply", "-", stdin=notes["policy"]).strip() == "No difference."
    installed.output("secret", "address", stdin=f"127.0.0.1:{shop.served.port}")
    installed.serve()
    installed.approve(notes["ticket"], "ops2")
    assert get_text(installed.host(token=notes["token"]).resume(notes["ticket"])) == "refund done"
    assert shop.ran("refund") == [{"order": "退款", "amount": 1}] and shop.headers[-1]["x-key"] == make_sample.KEY
    assert "intact" in installed.output("verify_audit")
    if POSTGRESQL_URL:
        installed.env["MCPCENTER_DATABASE_URL"] = ""
        assert "has moved to PostgreSQL" in installed.run("export").stderr


def test_processes_that_start_together_migrate_once_and_back_sqlite_up_first(installed):
    installed.apply({"users": {"kept": {}}})
    installed.output("migrate", "sessions", "zero")
    with ThreadPoolExecutor() as threads:
        assert all("kept" in output for output in threads.map(installed.output, ["export"] * 3))
    copies = list(installed.data.glob("before-upgrade-*/center.sqlite3"))
    assert len(copies) == (0 if POSTGRESQL_URL else 1)
    for copy in copies:
        with closing(sqlite3.connect(copy)) as before:
            assert before.execute("SELECT username FROM mcpcenter_user").fetchall() == [("kept",)]


def describe_tables():
    """Return the columns and the constraints of every table."""
    columns = set()
    constraints = set()
    with connection.cursor() as cursor:
        for table in connection.introspection.table_names():
            for column in connection.introspection.get_table_description(cursor, table):
                columns.add((table, column.name, column.null_ok))
            for constraint in connection.introspection.get_constraints(cursor, table).values():
                constraints.add((table, *(str(constraint[key]) for key in ("columns", "unique", "foreign_key"))))
    return columns, constraints


def test_a_first_start_makes_the_tables_that_the_migrations_would(database, tmp_path):
    with use_data_folder(tmp_path):
        migrate()
        from_models = describe_tables()
    (tmp_path / "other").mkdir()
    with use_data_folder(tmp_path / "other"):
        call_command("migrate", verbosity=0)
        call_command("createcachetable")
        assert describe_tables() == from_models


def test_a_newer_database_is_refused(database):
    MigrationRecorder(connection).record_applied("mcpcenter", "9999_later")
    try:
        with pytest.raises(ImproperlyConfigured, match=r"from a newer MCP Center.*mcpcenter\.9999_later"):
            prepare_installation()
    finally:
        MigrationRecorder(connection).record_unapplied("mcpcenter", "9999_later")
