from typing import Any

from mcpcenter.actions.recovery import confirm_restore
from mcpcenter.management.base import CenterCommand
from mcpcenter.queries.actor import COMMAND


class Command(CenterCommand):
    help = "Let tokens work again after a restore."

    def handle(self, *args: Any, **options: Any) -> None:
        confirm_restore(by=COMMAND)
        self.stdout.write("Tokens work.")
