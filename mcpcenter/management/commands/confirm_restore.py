"""The `confirm_restore` command lets tokens work again after a restore."""

from typing import Any

from mcpcenter.actions.operations.after_restore import confirm_restore
from mcpcenter.management.base import CenterCommand
from mcpcenter.queries.auth.actor import COMMAND_ACTOR


class Command(CenterCommand):
    """Django runs this class as `mcpcenter confirm_restore`."""

    help = "Let tokens work again after a restore."

    def handle(self, *args: Any, **options: Any) -> None:
        confirm_restore(by=COMMAND_ACTOR)
        self.stdout.write("Tokens work.")
