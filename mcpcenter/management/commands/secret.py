import sys
from argparse import ArgumentParser
from getpass import getpass
from typing import Any

from mcpcenter.actions.secrets import store
from mcpcenter.management.base import CenterCommand
from mcpcenter.models.secrets import LONGEST_SECRET
from mcpcenter.queries.actor import COMMAND


class Command(CenterCommand):
    help = "Store a secret read from standard input. A server refers to it as ${secret:NAME}."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name")

    def handle(self, *args: Any, name: str, **options: Any) -> None:
        if sys.stdin.isatty():
            value = getpass(f"Value of {name}: ")
        else:
            value = sys.stdin.buffer.read(LONGEST_SECRET * 4 + 8).decode("utf-8-sig", "surrogateescape")
        store(name, value.rstrip("\r\n"), by=COMMAND)
        self.stdout.write(f"Stored {name}.")
