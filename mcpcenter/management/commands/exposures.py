"""The `exposures` command lists the credentials that need rotating."""

from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from mcpcenter.actions.credentials import exposures
from mcpcenter.management.base import CenterCommand
from mcpcenter.models import Exposure
from mcpcenter.queries.auth.actor import COMMAND_ACTOR
from mcpcenter.queries.credentials.exposures import format_rotation_advice, select_open_exposures


class Command(CenterCommand):
    """Django runs this class as `mcpcenter exposures`."""

    help = "List the credentials that were once stored in plain text, and still need rotating."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--dismiss", type=int, metavar="NUMBER", help="stop listing this one")

    def handle(self, *args: Any, dismiss: int | None, **options: Any) -> None:
        if dismiss is not None:
            exposure = Exposure.objects.filter(pk=dismiss).first()
            if exposure is None:
                raise CommandError(f"There is no number {dismiss}. Run this without --dismiss to see the numbers.")
            exposures.dismiss_exposure(exposure, by=COMMAND_ACTOR)
        lines = [
            f"{exposure.pk}: {format_rotation_advice(exposure)}" for exposure in select_open_exposures(COMMAND_ACTOR)
        ]
        self.stdout.write("\n".join(lines) or "No credential needs rotating.")
