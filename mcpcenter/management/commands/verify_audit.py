"""The `verify_audit` command checks the audit log for tampering."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError

from mcpcenter.actions.audit_log.verification_and_retention import verify_log
from mcpcenter.management.base import CenterCommand
from mcpcenter.management.progress import show_progress


class Command(CenterCommand):
    """Django runs this class as `mcpcenter verify_audit`."""

    help = "Check the audit log's chain, archive and checkpoints. Exits with 0 only if all is well."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--checkpoints", type=Path, nargs="+", default=[], help="copies that were kept elsewhere")

    def handle(self, *args: Any, checkpoints: list[Path], **options: Any) -> None:
        if missing := [file for file in checkpoints if not file.is_file()]:
            raise CommandError(f"There is no file {missing[0]}.")
        verification = verify_log(show_progress, checkpoints)
        if verification.fault:
            raise CommandError(f"The audit log was tampered with.\n{verification.fault}")
        self.stdout.write(f"The audit log is intact: {verification.events} events.")
