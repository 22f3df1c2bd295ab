"""The `link` command prints a one-time sign-in link."""

from argparse import ArgumentParser
from typing import Any

from mcpcenter.actions.people.sign_in_links import create_sign_in_link
from mcpcenter.actions.people.users import remove_totp
from mcpcenter.management.base import CenterCommand, find_user
from mcpcenter.queries.auth.actor import COMMAND_ACTOR


class Command(CenterCommand):
    """Django runs this class as `mcpcenter link`."""

    help = "Print a one-time link with which a user chooses a password and signs in."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("user")
        parser.add_argument("--without-totp", action="store_true", help="also remove the user's second factor")

    def handle(self, *args: Any, user: str, without_totp: bool, **options: Any) -> None:
        if without_totp:
            remove_totp(find_user(user), by=COMMAND_ACTOR)
        self.stdout.write(create_sign_in_link(find_user(user), by=COMMAND_ACTOR))
