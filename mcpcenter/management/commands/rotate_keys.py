"""The `rotate_keys` command makes new keys for the audit log and for secrets."""

from argparse import ArgumentParser
from typing import Any

from django.conf import settings

from audit import master_key
from mcpcenter.actions.credentials import key_rotation
from mcpcenter.management.base import CenterCommand, read_secret
from mcpcenter.queries.auth.actor import COMMAND_ACTOR


class Command(CenterCommand):
    """Django runs this class as `mcpcenter rotate_keys`."""

    help = "Make new keys for the log and for secrets. It works while the center runs."

    def add_arguments(self, parser: ArgumentParser) -> None:
        text = "also replace the master key, while all is stopped; with MCPCENTER_SECRET_KEY, by standard input's"
        parser.add_argument("--master", action="store_true", help=text)

    def handle(self, *args: Any, master: bool, **options: Any) -> None:
        if master:
            self._replace_master_key()
        key_rotation.rotate_keys(by=COMMAND_ACTOR)
        self.stdout.write("New events and all secrets now use new keys. Old events and archives still verify.")

    def _replace_master_key(self) -> None:
        if settings.MASTER_KEY:
            new_key = read_secret("New master key: ")
            key_rotation.replace_master_key(new_key, by=COMMAND_ACTOR)
            settings.MASTER_KEY = new_key
            self.stdout.write("Set MCPCENTER_SECRET_KEY to the new key. Earlier backups need the old one.")
        else:
            key_rotation.replace_master_key(master_key.create_draft(), by=COMMAND_ACTOR)
            old = master_key.adopt_draft()
            self.stdout.write(f"Back up the new {settings.MASTER_KEY_FILE}. Earlier backups need the old one, {old}.")
