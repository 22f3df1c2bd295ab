from argparse import ArgumentParser
from typing import Any

from mcpcenter.actions.users import make_link
from mcpcenter.management.base import CenterCommand, user_named
from mcpcenter.queries.actor import COMMAND


class Command(CenterCommand):
    help = "Print a one-time link with which a user chooses a password and signs in."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("user")

    def handle(self, *args: Any, user: str, **options: Any) -> None:
        self.stdout.write(make_link(user_named(user), by=COMMAND))
