from argparse import ArgumentParser
from typing import Any

from mcpcenter.actions.tokens import issue
from mcpcenter.management.base import CenterCommand, user_named
from mcpcenter.models import Token
from mcpcenter.queries.actor import COMMAND


class Command(CenterCommand):
    help = "Print a new token for a user."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("user")
        parser.add_argument("--api", action="store_true", help="an API token, in place of a host token")

    def handle(self, *args: Any, user: str, api: bool, **options: Any) -> None:
        token = Token(member=user_named(user), kind=Token.Kind.API if api else Token.Kind.HOST)
        self.stdout.write(issue(token, by=COMMAND))
