import sys
from argparse import ArgumentParser
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError

from mcpcenter.actions.trial import try_out
from mcpcenter.calls.discovery.discover import catalogs_after, discover
from mcpcenter.management.base import CenterCommand
from mcpcenter.policyfile.apply import Applied, apply, flags, has_rules
from mcpcenter.policyfile.difference import describe, describe_effect
from mcpcenter.policyfile.nodes import LARGEST_FILE, Node, PolicyError, parse
from mcpcenter.policyfile.settled import find_settled
from mcpcenter.queries.actor import COMMAND
from mcpcenter.queries.servers import TURNED_DOWN
from mcpcenter.queries.wording import failure_text


class Command(CenterCommand):
    help = "Make the center match a policy file, all or nothing, and print the difference."
    may_be_slow = True

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", help="a YAML file, or - for standard input")
        parser.add_argument("--dry-run", action="store_true", help="print the difference, and change nothing")
        parser.add_argument("--prune", action="store_true", help="also remove what the file does not name")
        parser.add_argument(
            "--confirm-names",
            action="store_true",
            help="also let the stored names take effect that wait for an administrator's confirmation",
        )

    def handle(self, *args: Any, file: str, dry_run: bool, prune: bool, confirm_names: bool, **options: Any) -> None:
        try:
            with sys.stdin.buffer if file == "-" else Path(file).open("rb") as source:
                root = parse(source.read(LARGEST_FILE + 1))
            settled = find_settled(root, by=COMMAND, prune=prune)
            applying = partial(apply, root, by=COMMAND, prune=prune, confirm_names=confirm_names, settled=settled)
            if dry_run:
                self._dry_run(applying, root)
            else:
                self._run(applying, asks_first=has_rules(root))
                self._tell_flags(root)
        except OSError as error:
            raise CommandError(f"{file}: {error.strerror}.") from None
        except PolicyError as error:
            raise CommandError(f"{file}, {error}".strip() + "\nNothing was changed.") from None

    def _dry_run(self, applying: Callable[[], Applied], root: Node) -> None:
        def change() -> None:
            self._show(applying())
            self._tell_flags(root)

        effect = try_out(change, by=COMMAND)
        self.stdout.write("\n".join(["", *describe_effect(effect), "This was a dry run: nothing was changed."]))

    def _run(self, applying: Callable[..., Applied], asks_first: bool) -> None:
        # A rule is checked against its tool, so new servers are asked before anything is kept.
        if asks_first:
            with catalogs_after(lambda: applying().to_discover) as catalogs:
                applied = applying(catalogs=catalogs)
        else:
            applied = applying()
        self._show(applied)
        for health in discover(applied.to_discover, by=COMMAND):
            if health.is_down:
                why = failure_text(health.cause, health.detail)
                self.stderr.write(f"{health.server} is saved, but its tools were not discovered. {why}")
            else:
                found = health.server.tools.exclude(seen=None)
                unreviewed = found.filter(grade="").exclude(TURNED_DOWN)
                self.stdout.write(f"{health.server} offers {found.count()}, {unreviewed.count()} unreviewed.")

    def _tell_flags(self, root: Node) -> None:
        for line in flags(root):
            self.stderr.write(line)

    def _show(self, applied: Applied) -> None:
        self.stdout.write("\n".join(describe(applied.changes)) or "No difference.")
        self.stdout.flush()
