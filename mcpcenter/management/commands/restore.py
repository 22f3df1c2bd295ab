from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from mcpcenter.actions.backups import restore
from mcpcenter.management.base import CenterCommand
from mcpcenter.management.progress import show_progress
from mcpcenter.queries.actor import COMMAND


class Command(CenterCommand):
    help = "Put a backup in place. Nothing can be called until an administrator confirms."
    may_be_slow = True
    needs_center = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)
        parser.add_argument("--replace", action="store_true", help="replace the data that is here, and keep it aside")

    def handle(self, *args: Any, file: Path, replace: bool, **options: Any) -> None:
        restored = restore(file, show_progress, replace=replace, by=COMMAND)
        if restored.replaced:
            self.stdout.write(f"What was here is kept in {restored.replaced}.")
        if restored.verification.fault:
            self.stderr.write(f"The backup's audit log was tampered with.\n{restored.verification.fault}")
        self.stdout.write(
            f"Restored {restored.verification.events} events. Sessions and open approvals are ended, and tokens are "
            "paused. Revoke again what was revoked since; then confirm in the console, or run `confirm_restore`."
        )
