from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from mcpcenter.calls.discovery import discover
from mcpcenter.management.base import CenterCommand
from mcpcenter.models import Server
from mcpcenter.policyfile.nodes import likely_fix
from mcpcenter.queries.actor import COMMAND
from mcpcenter.queries.health import steps_of


class Command(CenterCommand):
    help = "Try each server step by step, and name the first failure with its remedy. Exits with 0 only if all is well."
    may_be_slow = True

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("server", nargs="?", help="only this server")

    def handle(self, *args: Any, server: str | None, **options: Any) -> None:
        servers = {row.slug: row for row in Server.objects.all()}
        if server and server not in servers:
            raise CommandError(f'There is no server "{server}". {likely_fix(server, servers)}')
        chosen = [servers[server]] if server else list(servers.values())
        self.stdout.write(f"Trying {len(chosen)} server(s).")
        self.stdout.flush()
        results = {health.server: health for health in discover(chosen, by=COMMAND)}
        for row in chosen:
            self.stdout.write(f"\n{row}" + ("" if row in results else ": not tried, as it is stopped or local"))
            for step in steps_of(results[row]) if row in results else ():
                self.stdout.write(
                    f"  FAILED  {step.title}: {step.problem}" if step.problem else f"  ok      {step.title}"
                )
        if failing := [str(row) for row, health in results.items() if health.cause]:
            raise CommandError(f"Not well: {', '.join(failing)}")
