"""The `secret` command stores a secret, or points at its source."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from mcpcenter.actions.credentials.secrets import put_secret, store_secret
from mcpcenter.management.base import CenterCommand, read_secret
from mcpcenter.models import Secret
from mcpcenter.queries.auth.actor import COMMAND_ACTOR


class Command(CenterCommand):
    """Django runs this class as `mcpcenter secret`."""

    help = "Store a secret read from standard input. A server refers to it as ${secret:NAME}."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name")
        source = parser.add_mutually_exclusive_group()
        source.add_argument("--env", metavar="VARIABLE", help="read it from the center's environment instead")
        source.add_argument("--file", metavar="PATH", help="read it from this file instead, whenever that changes")

    def handle(self, *args: Any, name: str, env: str | None, file: str | None, **options: Any) -> None:
        if env:
            put_secret(name, Secret.Source.ENV, env, by=COMMAND_ACTOR)
        elif file:
            put_secret(name, Secret.Source.FILE, str(Path(file).absolute()), by=COMMAND_ACTOR)
        else:
            store_secret(name, read_secret(f"Value of {name}: "), by=COMMAND_ACTOR)
        self.stdout.write(f"Stored {name}.")
