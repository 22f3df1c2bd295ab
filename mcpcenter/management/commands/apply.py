import sys
from argparse import ArgumentParser
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError

from mcpcenter.actions.trial import try_out
from mcpcenter.calls.discovery import catalogs_after, discover
from mcpcenter.management.base import CenterCommand
from mcpcenter.models import Rule
from mcpcenter.policyfile.apply import Applied, apply, has_rules
from mcpcenter.policyfile.difference import describe, describe_effect
from mcpcenter.policyfile.nodes import LARGEST_FILE, PolicyError, parse
from mcpcenter.policyfile.settled import find_settled
from mcpcenter.queries.actor import COMMAND
from mcpcenter.queries.servers import flawed_rules
from mcpcenter.queries.wording import failure_text


class Command(CenterCommand):
    help = "Make the center match a policy file, all or nothing, and print the difference."
    may_be_slow = True

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", help="a YAML file, or - for standard input")
        parser.add_argument("--dry-run", action="store_true", help="print the difference, and change nothing")
        parser.add_argument("--prune", action="store_true", help="also remove what the file does not name")

    def handle(self, *args: Any, file: str, dry_run: bool, prune: bool, **options: Any) -> None:
        try:
            with sys.stdin.buffer if file == "-" else Path(file).open("rb") as source:
                root = parse(source.read(LARGEST_FILE + 1))
            settled = find_settled(root, by=COMMAND, prune=prune)
            applying = partial(apply, root, by=COMMAND, prune=prune, settled=settled)
            if dry_run:
                self._dry_run(applying)
            else:
                self._run(applying, asks_first=has_rules(root))
        except OSError as error:
            raise CommandError(f"{file}: {error.strerror}.") from None
        except PolicyError as error:
            raise CommandError(f"{file}, {error}".strip() + "\nNothing was changed.") from None

    def _dry_run(self, applying: Callable[[], Applied]) -> None:
        effect = try_out(lambda: self._show(applying()), by=COMMAND)
        self.stdout.write("\n".join(["", *describe_effect(effect), "This was a dry run: nothing was changed."]))

    def _run(self, applying: Callable[..., Applied], asks_first: bool) -> None:
        # A rule is checked against its tool, so new servers are asked before anything is kept.
        applied = applying(catalogs=catalogs_after(lambda: applying().to_discover) if asks_first else {})
        self._show(applied)
        for health in discover(applied.to_discover, by=COMMAND):
            if health.is_down:
                why = failure_text(health.cause, health.detail)
                self.stderr.write(f"{health.server} is saved, but its tools were not discovered. {why}")
            else:
                found = health.server.tools.exclude(seen=None)
                self.stdout.write(
                    f"{health.server} offers {found.count()}, {found.filter(grade='').count()} unreviewed."
                )
        for rule, flaw in flawed_rules(Rule.objects.all()):
            self.stderr.write(f"The rule `{rule}` is flagged. {flaw}")

    def _show(self, applied: Applied) -> None:
        self.stdout.write("\n".join(describe(applied.changes)) or "No difference.")
        self.stdout.flush()
