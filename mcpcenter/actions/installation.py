"""Bringing a data directory, new or old, to where it can be used."""

from pathlib import Path

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command
from django.db import OperationalError, connection
from django.db.migrations.executor import MigrationExecutor
from filelock import FileLock

from audit import keyring, log
from mcpcenter.models import Controls, GradeTerms
from mcpcenter.policy.snapshot import USUAL_TERMS


def prepare() -> None:
    try:
        settings.DATA_DIR.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(settings.DATA_DIR / "prepare.lock"):
            if connection.vendor == "sqlite" and not (file := Path(connection.settings_dict["NAME"])).exists():
                file.touch(mode=0o600)
            executor = MigrationExecutor(connection)
            if executor.migration_plan(executor.loader.graph.leaf_nodes()):
                call_command("migrate", verbosity=0, skip_checks=True)
                call_command("createcachetable")
            log.create_head()
            with log.recording():
                keyring.unlock()
                Controls.objects.get_or_create(pk=1)
                for grade, terms in USUAL_TERMS.items():
                    GradeTerms.objects.get_or_create(grade=grade.value, defaults={"approvals": terms.approvals})
    except OSError as error:
        raise ImproperlyConfigured(f"The data directory (MCPCENTER_DATA_DIR) cannot be used: {error}") from None
    except OperationalError as error:
        raise ImproperlyConfigured(f"The database (MCPCENTER_DATABASE_URL) cannot be used: {error}") from None
