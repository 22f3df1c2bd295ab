"""The `move_to_postgresql` command copies the SQLite database to PostgreSQL."""

from typing import Any

from django.core.management.base import CommandError

from mcpcenter.actions.audit_log.verification_and_retention import verify_log
from mcpcenter.actions.operations.backups import move_to_postgresql
from mcpcenter.management.base import CenterCommand
from mcpcenter.management.progress import show_progress
from mcpcenter.queries.auth.actor import COMMAND_ACTOR


class Command(CenterCommand):
    """Django runs this class as `mcpcenter move_to_postgresql`."""

    help = "Copy the data directory's SQLite database to the empty one at MCPCENTER_DATABASE_URL, and verify its log."
    needs_prepared_database = False

    def handle(self, *args: Any, **options: Any) -> None:
        kept = move_to_postgresql(show_progress, by=COMMAND_ACTOR)
        verification = verify_log(show_progress)
        if verification.fault:
            raise CommandError(f"It has moved, but the audit log does not verify.\n{verification.fault}")
        self.stdout.write(f"Moved, with all {verification.events} events intact. The old database is kept as {kept}.")
