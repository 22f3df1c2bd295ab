"""This module has the base class of the center's commands, and the input handling that they share."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from getpass import getpass
from typing import Any

from django.core.exceptions import ValidationError
from django.core.management.base import BaseCommand, CommandError
from django.db import DatabaseError

from audit import checkpoints
from audit.models import Head
from mcpcenter.actions.operations.setup_and_upgrade import prepare_installation
from mcpcenter.actions.servers.member_files import migrate_token_homes
from mcpcenter.management.progress import show_elapsed_time
from mcpcenter.management.public_url import load_public_url
from mcpcenter.models import User
from mcpcenter.models.name_errors import suggest_name
from mcpcenter.models.secrets import MAX_SECRET_LENGTH


class CenterCommand(BaseCommand):
    """A command of this class works on an empty data directory, and whether or not `serve` is running."""

    requires_system_checks = []

    needs_prepared_database = True
    shows_elapsed_time = False

    def execute(self, *args: Any, **options: Any) -> str | None:
        try:
            with (
                _prepared_installation() if self.needs_prepared_database else nullcontext(),
                show_elapsed_time() if self.shows_elapsed_time else nullcontext(),
            ):
                return super().execute(*args, **options)
        except ValidationError as error:
            raise CommandError(" ".join(error.messages)) from None
        except (OSError, DatabaseError) as error:
            raise CommandError(error) from None


@contextmanager
def _prepared_installation() -> Iterator[None]:
    """Create or upgrade the installation before the block, and write a checkpoint of the log after it."""
    prepare_installation()
    migrate_token_homes()
    load_public_url()
    head = Head.objects.get().seq
    try:
        yield
    finally:
        with suppress(OSError, DatabaseError):  # The command's own work is done, and the next checkpoint covers it.
            checkpoints.write(last_seq=head)


def read_secret(prompt: str) -> str:
    """Read a secret from the terminal without showing it, or else from standard input."""
    if sys.stdin.isatty():
        return getpass(prompt)
    content = sys.stdin.buffer.read(MAX_SECRET_LENGTH * 4 + 8)  # A character takes up to four bytes.
    return content.decode("utf-8-sig", "surrogateescape").rstrip("\r\n")


def find_user(name: str) -> User:
    """Return the user with this username, or fail the command with a suggestion."""
    if user := User.objects.filter(username=name).first():
        return user
    suggestion = suggest_name(name, list(User.objects.values_list("username", flat=True)))
    raise CommandError(f'There is no user "{name}". {suggestion or "Add one in the console, or with `apply`."}')
