"""The `apply` command makes the center match a policy file."""

import sys
from argparse import ArgumentParser
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError

from mcpcenter.actions.dry_run import preview_change
from mcpcenter.calls.discovery.discover import discover_servers, preview_catalogs
from mcpcenter.management.base import CenterCommand
from mcpcenter.policyfile.apply import ApplyResult, apply_plan
from mcpcenter.policyfile.diff import format_changes, format_effect
from mcpcenter.policyfile.flags import list_warnings
from mcpcenter.policyfile.plan import make_plan
from mcpcenter.policyfile.sections.servers import has_rules
from mcpcenter.policyfile.yaml_nodes import MAX_FILE_BYTES, Node, PolicyError, parse_policy
from mcpcenter.queries.auth.actor import COMMAND_ACTOR
from mcpcenter.queries.messages.server_errors import format_failure
from mcpcenter.queries.servers.tool_review import TURNED_DOWN


class Command(CenterCommand):
    """Django runs this class as `mcpcenter apply`."""

    help = "Make the center match a policy file, all or nothing, and print the difference."
    shows_elapsed_time = True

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
                root = parse_policy(source.read(MAX_FILE_BYTES + 1))
            plan = make_plan(root, prune=prune, confirm_names=confirm_names)
            make_change = partial(apply_plan, plan, by=COMMAND_ACTOR)
            if dry_run:
                self._dry_run(make_change, root)
            else:
                self._run(make_change, discovers_first=has_rules(root))
                self._print_warnings(root)
        except OSError as error:
            raise CommandError(f"{file}: {error.strerror}.") from None
        except PolicyError as error:
            raise CommandError(f"{file}, {error}".strip() + "\nNothing was changed.") from None

    def _dry_run(self, make_change: Callable[[], ApplyResult], root: Node) -> None:
        def change() -> None:
            self._print_changes(make_change())
            self._print_warnings(root)

        effect = preview_change(change, by=COMMAND_ACTOR)
        self.stdout.write("\n".join(["", *format_effect(effect), "This was a dry run: nothing was changed."]))

    def _run(self, make_change: Callable[..., ApplyResult], discovers_first: bool) -> None:
        """Apply the policy, and then discover the servers that it adds or changes."""
        if discovers_first:  # A rule is checked against its tool, so new servers are asked before anything is kept.
            with preview_catalogs(lambda: make_change().to_discover) as catalogs:
                applied = make_change(catalogs=catalogs)
        else:
            applied = make_change()
        self._print_changes(applied)
        for health in discover_servers(applied.to_discover, by=COMMAND_ACTOR):
            if health.is_down:
                reason = format_failure(health.cause, health.detail)
                self.stderr.write(f"{health.server} is saved, but its tools were not discovered. {reason}")
            else:
                tools = health.server.tools.exclude(seen=None)
                unreviewed = tools.filter(grade="").exclude(TURNED_DOWN)
                self.stdout.write(f"{health.server} offers {tools.count()}, {unreviewed.count()} unreviewed.")

    def _print_warnings(self, root: Node) -> None:
        for line in list_warnings(root):
            self.stderr.write(line)

    def _print_changes(self, applied: ApplyResult) -> None:
        self.stdout.write("\n".join(format_changes(applied.changes)) or "No difference.")
        self.stdout.flush()
