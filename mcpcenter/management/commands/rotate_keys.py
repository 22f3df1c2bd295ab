from argparse import ArgumentParser
from typing import Any

from django.conf import settings

from audit import master_key
from mcpcenter.actions.credentials import key_rotation
from mcpcenter.management.base import CenterCommand, read_secret
from mcpcenter.queries.auth.actor import COMMAND_ACTOR


class Command(CenterCommand):
    help = "Make new keys for the log and for secrets. It works while the center runs."

    def add_arguments(self, parser: ArgumentParser) -> None:
        about = "also replace the master key, while all is stopped; with MCPCENTER_SECRET_KEY, by standard input's"
        parser.add_argument("--master", action="store_true", help=about)

    def handle(self, *args: Any, master: bool, **options: Any) -> None:
        if master:
            self._replace_master()
        key_rotation.rotate_keys(by=COMMAND_ACTOR)
        self.stdout.write("New events and all secrets now use new keys. Old events and archives still verify.")

    def _replace_master(self) -> None:
        if settings.MASTER_KEY:
            text = read_secret("New master key: ")
            key_rotation.replace_master_key(text, by=COMMAND_ACTOR)
            settings.MASTER_KEY = text
            self.stdout.write("Set MCPCENTER_SECRET_KEY to the new key. Earlier backups need the old one.")
        else:
            key_rotation.replace_master_key(master_key.create_draft(), by=COMMAND_ACTOR)
            old = master_key.adopt_draft()
            self.stdout.write(f"Back up the new {settings.MASTER_KEY_FILE}. Earlier backups need the old one, {old}.")
