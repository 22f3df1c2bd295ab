import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import pytest
from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder

from mcpcenter.actions.operations.database_copy import use_data_folder
from mcpcenter.actions.operations.installation import migrate, prepare_installation
from mcpcenter.tasks import jobs
from tests.support import make_sample
from tests.support.hosts import get_text
from tests.support.installation import POSTGRESQL_URL
from tests.support.programs import ROOT
from tests.support.released_samples import read_sample_notes, unpack_released_sample
from tests.support.services import is_listening
from tests.support.waiting import wait_until


@pytest.mark.parametrize("file", sorted(make_sample.FOLDER.iterdir()), ids=lambda file: file.name)
def test_what_a_release_stored_opens_whole(installed, shop, file):
    with unpack_released_sample(installed, file):
        known = read_sample_notes(installed)
    assert installed.output("apply", "-", stdin=known["policy"]).strip() == "No difference."
    installed.output("secret", "address", stdin=f"127.0.0.1:{shop.served.port}")
    installed.serve()
    installed.approve(known["ticket"], "ops2")
    assert get_text(installed.host(token=known["token"]).resume(known["ticket"])) == "refund done"
    assert shop.ran("refund") == [{"order": "退款", "amount": 1}] and shop.headers[-1]["x-key"] == make_sample.KEY
    assert "intact" in installed.output("verify_audit")
    if POSTGRESQL_URL:
        installed.env["MCPCENTER_DATABASE_URL"] = ""
        assert "has moved to PostgreSQL" in installed.run("export").stderr


def test_processes_that_start_together_migrate_once_and_back_sqlite_up_first(installed):
    installed.apply({"users": {"kept": {}}})
    installed.output("migrate", "sessions", "zero")
    with ThreadPoolExecutor() as threads:
        assert all("kept" in said for said in threads.map(installed.output, ["export"] * 3))
    copies = list(installed.data.glob("before-upgrade-*/center.sqlite3"))
    assert len(copies) == (0 if POSTGRESQL_URL else 1)
    for copy in copies:
        with closing(sqlite3.connect(copy)) as before:
            assert before.execute("SELECT username FROM mcpcenter_user").fetchall() == [("kept",)]


def test_a_first_start_makes_the_tables_that_the_migrations_would(database, tmp_path):
    def described():
        look, names = connection.introspection, connection.introspection.table_names()
        with connection.cursor() as cursor:
            columns = {
                (name, each.name, each.null_ok) for name in names for each in look.get_table_description(cursor, name)
            }
            kinds = ("columns", "unique", "foreign_key")
            return columns, {
                (name, *(str(each[kind]) for kind in kinds))
                for name in names
                for each in look.get_constraints(cursor, name).values()
            }

    with use_data_folder(tmp_path):
        migrate()
        direct = described()
    (tmp_path / "other").mkdir()
    with use_data_folder(tmp_path / "other"):
        call_command("migrate", verbosity=0)
        call_command("createcachetable")
        assert described() == direct


def test_a_newer_database_is_refused(database):
    MigrationRecorder(connection).record_applied("mcpcenter", "9999_later")
    try:
        with pytest.raises(ImproperlyConfigured, match=r"from a newer MCP Center.*mcpcenter\.9999_later"):
            prepare_installation()
    finally:
        MigrationRecorder(connection).record_unapplied("mcpcenter", "9999_later")


def test_a_stop_signal_lets_a_running_call_finish_and_ends_one_that_does_not(installed, shop, stack):
    installed.env |= {"MCPCENTER_WAIT_SECONDS": "20", "MCPCENTER_STOP_SECONDS": "2"}
    installed.apply(shop.policy())
    serving, threads = installed.serve(), stack.enter_context(ThreadPoolExecutor())
    call = partial(threads.submit, installed.post, installed.token("dev"), "tools/call", {"name": "shop_get_when_open"})
    finishing = call()
    wait_until(lambda: shop.calls)
    serving.process.terminate()
    wait_until(lambda: not is_listening(installed.port))
    shop.gate_is_open = True
    assert "get_when_open done" in finishing.result().text and serving.process.wait(10) == 0

    serving, shop.gate_is_open = installed.serve(), False
    call()
    wait_until(lambda: len(shop.calls) == 2)
    assert serving.stop() == 0
    installed.serve()
    assert [call["outcome"] for call in installed.api("admin").get("/calls/").json()["results"]] == ["unknown", "ok"]


def test_scheduled_work_runs_once_however_many_are_sent_it(database, monkeypatch):
    runs = []
    monkeypatch.setattr("mcpcenter.notify.alerts.update_alerts", lambda: runs.append(1))
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: jobs.update_alerts(), range(8)))
    assert runs == [1]


@pytest.mark.parametrize(
    ("name", "value", "remedy"),
    [
        ("WAIT_SECONDS", "20s", "a number"),
        ("LEASE_SECONDS", "nan", "a number"),
        ("TIME_ZONE", "Beijing", "Asia/Shanghai"),
        ("PUBLIC_URL", "mcp.example.com", "https://"),
        ("PUBLIC_URL", "https://example.com/mcp", "no path"),
        ("DATABASE_URL", "mysql://me:hidden@db/x", "postgresql://"),
        ("DATABASE_URL", "postgresql://me:hidden@127.0.0.1:1/x", "refused"),
        ("BROKER_URL", "localhost:6379", "redis://"),
        ("TRUSTED_PROXIES", "nginx", "10.0.0.0/8"),
        ("JSON_LOGS", "maybe", "true or false"),
        ("DATABSE_URL", "x", "Did you mean MCPCENTER_DATABASE_URL"),
    ],
)
def test_a_wrong_setting_stops_the_start_with_its_name_and_remedy(tmp_path, name, value, remedy):
    env = {"MCPCENTER_DATA_DIR": str(tmp_path), f"MCPCENTER_{name}": value}
    said = subprocess.run([sys.executable, ROOT / "manage.py", "serve"], env=env, capture_output=True, text=True).stderr
    assert f"MCPCENTER_{name}" in said and remedy in said and "hidden" not in said and "Traceback" not in said
