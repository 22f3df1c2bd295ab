"""The `check` command is Django's, except that `--deploy` first prepares the installation."""

from typing import Any

from django.core.management.commands import check

from mcpcenter.actions.operations.setup_and_upgrade import prepare_installation


class Command(check.Command):
    """Django runs this class as `mcpcenter check`."""

    def handle(self, *args: Any, **options: Any) -> None:
        if options["deploy"]:
            prepare_installation()  # The master key is among what is checked, and the first start makes it.
        super().handle(*args, **options)
