"""The `emergency_stop` command stops a user, a server or the whole center, or lifts a stop."""

from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from mcpcenter.actions.emergency_stop import set_stopped
from mcpcenter.management.base import CenterCommand, find_user
from mcpcenter.models import Controls, Server, User
from mcpcenter.models.name_errors import suggest_name
from mcpcenter.queries.auth.actor import COMMAND_ACTOR


class Command(CenterCommand):
    """Django runs this class as `mcpcenter emergency_stop`."""

    help = "Stop a user, a server or all calls of the center, or lift such a stop."

    def add_arguments(self, parser: ArgumentParser) -> None:
        subject = parser.add_mutually_exclusive_group(required=True)
        subject.add_argument("user", nargs="?")
        subject.add_argument("--server", metavar="NAME")
        subject.add_argument("--center", action="store_true", help="all calls of everyone")
        parser.add_argument("--lift", action="store_true", help="lift the stop")

    def handle(self, *args: Any, user: str | None, server: str | None, lift: bool, **options: Any) -> None:
        row = _find_subject(user, server)
        set_stopped(row, not lift, by=COMMAND_ACTOR)
        self.stdout.write(f"{row} works again." if lift else f"{row} is stopped, and its pending requests are ended.")


def _find_subject(username: str | None, slug: str | None) -> Controls | Server | User:
    """Return the named user or server, or the center's controls if neither is named."""
    if username is not None:
        return find_user(username)
    if slug is None:
        return Controls.objects.get()
    if server := Server.objects.filter(slug=slug).first():
        return server
    suggestion = suggest_name(slug, list(Server.objects.values_list("slug", flat=True)))
    raise CommandError(f'There is no server "{slug}". {suggestion or "`export` lists them."}')
