from argparse import ArgumentParser
from typing import Any

from mcpcenter.actions.users import drop_totp, make_link
from mcpcenter.management.base import CenterCommand, user_named
from mcpcenter.queries.actor import COMMAND


class Command(CenterCommand):
    help = "Print a one-time link with which a user chooses a password and signs in."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("user")
        parser.add_argument("--without-totp", action="store_true", help="also remove the user's second factor")

    def handle(self, *args: Any, user: str, without_totp: bool, **options: Any) -> None:
        if without_totp:
            drop_totp(user_named(user), by=COMMAND)
        self.stdout.write(make_link(user_named(user), by=COMMAND))
