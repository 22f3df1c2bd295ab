"""The `backup` command writes the database, archive and checkpoints to one file."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import CommandError

from mcpcenter.actions.operations.backups import create_backup
from mcpcenter.management.base import CenterCommand
from mcpcenter.management.progress import show_progress
from mcpcenter.queries.auth.actor import COMMAND_ACTOR


class Command(CenterCommand):
    """Django runs this class as `mcpcenter backup`."""

    help = "Write the database, archive and checkpoints to one file. It works while the center runs."
    shows_elapsed_time = True

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)

    def handle(self, *args: Any, file: Path, **options: Any) -> None:
        if file.exists() or not file.parent.is_dir():
            raise CommandError(f"{file} must be a new file in a folder that exists.")
        create_backup(file, show_progress, by=COMMAND_ACTOR)
        key = "MCPCENTER_SECRET_KEY" if settings.MASTER_KEY else settings.MASTER_KEY_FILE
        self.stdout.write(f"Wrote {file}. Restoring it needs the master key, {key}: keep that apart from it.")
