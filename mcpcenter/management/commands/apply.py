import sys
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError

from mcpcenter.calls.discovery import discover
from mcpcenter.management.base import CenterCommand
from mcpcenter.policyfile.apply import apply
from mcpcenter.policyfile.difference import describe
from mcpcenter.policyfile.nodes import LARGEST_FILE, PolicyError, parse
from mcpcenter.queries.actor import COMMAND
from mcpcenter.queries.wording import failure_text


class Command(CenterCommand):
    help = "Make the center match a policy file, all or nothing, and print the difference."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", help="a YAML file, or - for standard input")
        parser.add_argument("--dry-run", action="store_true", help="print the difference, and change nothing")
        parser.add_argument("--prune", action="store_true", help="also remove what the file does not name")

    def handle(self, *args: Any, file: str, dry_run: bool, prune: bool, **options: Any) -> None:
        try:
            with sys.stdin.buffer if file == "-" else Path(file).open("rb") as source:
                root = parse(source.read(LARGEST_FILE + 1))
            applied = apply(root, by=COMMAND, prune=prune, dry_run=dry_run)
        except OSError as error:
            raise CommandError(f"{file}: {error.strerror}.") from None
        except PolicyError as error:
            raise CommandError(f"{file}, {error}".strip() + "\nNothing was changed.") from None
        self.stdout.write("\n".join(describe(applied.changes)) or "No difference.")
        if dry_run:
            self.stdout.write("This was a dry run: nothing was changed.")
            return
        self.stdout.flush()
        for health in discover(applied.to_discover, by=COMMAND):
            if health.is_down:
                why = failure_text(health.cause, health.detail)
                self.stderr.write(f"{health.server} is saved, but its tools were not discovered. {why}")
            else:
                found = health.server.tools.exclude(seen=None)
                self.stdout.write(
                    f"{health.server} offers {found.count()}, {found.filter(grade='').count()} unreviewed."
                )
