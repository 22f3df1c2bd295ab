"""What the center's commands have in common."""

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
from mcpcenter.actions.homes import adopt_token_homes
from mcpcenter.actions.installation import prepare
from mcpcenter.management.address import settle_address
from mcpcenter.management.progress import showing_time
from mcpcenter.models import User
from mcpcenter.models.secrets import LONGEST_SECRET
from mcpcenter.policyfile.nodes import likely_fix


class CenterCommand(BaseCommand):
    """It works on an empty data directory, and whether or not `serve` is running."""

    requires_system_checks = []

    needs_center = True
    may_be_slow = False

    def execute(self, *args: Any, **options: Any) -> str | None:
        try:
            with (
                _center() if self.needs_center else nullcontext(),
                showing_time() if self.may_be_slow else nullcontext(),
            ):
                return super().execute(*args, **options)
        except ValidationError as error:
            raise CommandError(" ".join(error.messages)) from None
        except (OSError, DatabaseError) as error:
            raise CommandError(error) from None


@contextmanager
def _center() -> Iterator[None]:
    prepare()
    adopt_token_homes()
    settle_address()
    head = Head.objects.get().seq
    try:
        yield
    finally:
        with suppress(OSError, DatabaseError):  # The command's own work is done, and the next checkpoint covers it.
            checkpoints.write(unless_at=head)


def read_secret(prompt: str) -> str:
    if sys.stdin.isatty():
        return getpass(prompt)
    return sys.stdin.buffer.read(LONGEST_SECRET * 4 + 8).decode("utf-8-sig", "surrogateescape").rstrip("\r\n")


def user_named(name: str) -> User:
    if user := User.objects.filter(username=name).first():
        return user
    fix = likely_fix(name, list(User.objects.values_list("username", flat=True)))
    raise CommandError(f'There is no user "{name}". {fix or "Add one in the console, or with `apply`."}')
