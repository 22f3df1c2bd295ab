"""The `restore` command puts a backup in place."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from mcpcenter.actions.operations.backups import restore_backup
from mcpcenter.management.base import CenterCommand
from mcpcenter.management.progress import show_progress
from mcpcenter.queries.auth.actor import COMMAND_ACTOR


class Command(CenterCommand):
    """Django runs this class as `mcpcenter restore`."""

    help = "Put a backup in place. Nothing can be called until an administrator confirms."
    shows_elapsed_time = True
    needs_prepared_database = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)
        parser.add_argument("--replace", action="store_true", help="replace the data that is here, and keep it aside")

    def handle(self, *args: Any, file: Path, replace: bool, **options: Any) -> None:
        restored = restore_backup(file, show_progress, replace=replace, by=COMMAND_ACTOR)
        if restored.replaced:
            self.stdout.write(f"What was here is kept in {restored.replaced}.")
        if restored.verification.fault:
            self.stderr.write(f"The backup's audit log was tampered with.\n{restored.verification.fault}")
        self.stdout.write(
            f"Restored {restored.verification.events} events. Sessions and open approvals are ended, and tokens are "
            "paused. Revoke again what was revoked since; then confirm in the console, or run `confirm_restore`."
        )
