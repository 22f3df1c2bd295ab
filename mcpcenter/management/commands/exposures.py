from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from mcpcenter.actions import exposures
from mcpcenter.management.base import CenterCommand
from mcpcenter.models.secrets import Exposure
from mcpcenter.queries.actor import COMMAND
from mcpcenter.queries.exposures import advice_on, to_rotate


class Command(CenterCommand):
    help = "List the credentials that were once stored in plain text, and still need rotating."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--dismiss", type=int, metavar="NUMBER", help="stop listing this one")

    def handle(self, *args: Any, dismiss: int | None, **options: Any) -> None:
        if dismiss is not None:
            if not (exposure := Exposure.objects.filter(pk=dismiss).first()):
                raise CommandError(f"There is no number {dismiss}. Run this without --dismiss to see the numbers.")
            exposures.dismiss(exposure, by=COMMAND)
        lines = [f"{exposure.pk}: {advice_on(exposure)}" for exposure in to_rotate(COMMAND)]
        self.stdout.write("\n".join(lines) or "No credential needs rotating.")
