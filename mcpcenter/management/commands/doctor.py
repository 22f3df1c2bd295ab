from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from mcpcenter.calls.discovery.discover import discover
from mcpcenter.calls.discovery.package_installs import reinstall_package, wait_for_installations
from mcpcenter.management.base import CenterCommand
from mcpcenter.models import Server
from mcpcenter.policyfile.nodes import likely_fix
from mcpcenter.queries import homes
from mcpcenter.queries.actor import COMMAND
from mcpcenter.queries.health import steps_of
from mcpcenter.queries.wording import failure_text
from mcpcenter.upstream.failure import Cause, Failure


class Command(CenterCommand):
    help = "Try each server step by step, and name the first failure with its remedy. Exits with 0 only if all is well."
    may_be_slow = True

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("server", nargs="?", help="only this server")
        parser.add_argument("--reinstall", action="store_true", help="first install the server's package anew")

    def handle(self, *args: Any, server: str | None, reinstall: bool, **options: Any) -> None:
        servers = {row.slug: row for row in Server.objects.all()}
        if server and server not in servers:
            raise CommandError(f'There is no server "{server}". {likely_fix(server, servers)}')
        if reinstall and not server:
            raise CommandError("Name the server whose package is to be installed anew.")
        chosen = [servers[server]] if server else list(servers.values())
        self.stdout.write(f"Trying {len(chosen)} server(s).")
        self.stdout.flush()
        if reinstall:
            self._reinstall(chosen[0])
        results = {health.server: health for health in discover(chosen, by=COMMAND)}
        slow = [row for row, health in results.items() if health.cause == Cause.INSTALLING]
        if slow:
            self.stdout.write(f"Still installing: {', '.join(map(str, slow))}")
            self.stdout.flush()
            wait_for_installations(slow)
            results |= {health.server: health for health in discover(slow, by=COMMAND)}
        if not server:
            self._list_leftovers()
        for row in chosen:
            self.stdout.write(f"\n{row}" + ("" if row in results else ": not tried, as it is stopped or local"))
            for step in steps_of(results[row]) if row in results else ():
                self.stdout.write(
                    f"  FAILED  {step.title}: {step.problem}" if step.problem else f"  ok      {step.title}"
                )
        if failing := [str(row) for row, health in results.items() if health.cause]:
            raise CommandError(f"Not well: {', '.join(failing)}")

    def _reinstall(self, server: Server) -> None:
        try:
            reinstall_package(server, by=COMMAND)
        except Failure as failure:
            raise CommandError(f"{server}: {failure_text(failure.cause, failure.detail)}") from None

    def _list_leftovers(self) -> None:
        leftovers = {
            "Set aside, and given to no member": homes.set_aside(),
            "Files of deleted servers": homes.of_deleted_servers(),
            "Files of deleted users": homes.files_of_deleted_members(),
        }
        for title, paths in leftovers.items():
            if paths:
                self.stdout.write("\n  ".join([f"\n{title}:", *map(str, paths)]))
