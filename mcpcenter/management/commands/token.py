"""The `token` command prints a new token for a user."""

from argparse import ArgumentParser
from typing import Any

from mcpcenter.actions.people.tokens import issue_token
from mcpcenter.management.base import CenterCommand, find_user
from mcpcenter.models import Token
from mcpcenter.queries.auth.actor import COMMAND_ACTOR


class Command(CenterCommand):
    """Django runs this class as `mcpcenter token`."""

    help = "Print a new token for a user."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("user")
        parser.add_argument("--api", action="store_true", help="an API token, in place of a host token")

    def handle(self, *args: Any, user: str, api: bool, **options: Any) -> None:
        token = Token(member=find_user(user), kind=Token.Kind.API if api else Token.Kind.HOST)
        self.stdout.write(issue_token(token, by=COMMAND_ACTOR))
