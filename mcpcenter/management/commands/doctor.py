from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from mcpcenter.calls.discovery.discover import discover_servers
from mcpcenter.calls.discovery.package_installs import reinstall_package, wait_for_installations
from mcpcenter.management.base import CenterCommand
from mcpcenter.models import Server
from mcpcenter.models.name_errors import suggest_name
from mcpcenter.queries.auth.actor import COMMAND_ACTOR
from mcpcenter.queries.messages.server_errors import format_failure
from mcpcenter.queries.servers import home_folders
from mcpcenter.queries.servers.health import list_step_results
from mcpcenter.upstream.errors import ErrorCause, UpstreamError


class Command(CenterCommand):
    help = "Try each server step by step, and name the first failure with its remedy. Exits with 0 only if all is well."
    shows_elapsed_time = True

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("server", nargs="?", help="only this server")
        parser.add_argument("--reinstall", action="store_true", help="first install the server's package anew")

    def handle(self, *args: Any, server: str | None, reinstall: bool, **options: Any) -> None:
        servers = {row.slug: row for row in Server.objects.all()}
        if server and server not in servers:
            raise CommandError(f'There is no server "{server}". {suggest_name(server, servers)}')
        if reinstall and not server:
            raise CommandError("Name the server whose package is to be installed anew.")
        chosen = [servers[server]] if server else list(servers.values())
        self.stdout.write(f"Trying {len(chosen)} server(s).")
        self.stdout.flush()
        if reinstall:
            self._reinstall(chosen[0])
        results = {health.server: health for health in discover_servers(chosen, by=COMMAND_ACTOR)}
        slow = [row for row, health in results.items() if health.cause == ErrorCause.INSTALLING]
        if slow:
            self.stdout.write(f"Still installing: {', '.join(map(str, slow))}")
            self.stdout.flush()
            wait_for_installations(slow)
            results |= {health.server: health for health in discover_servers(slow, by=COMMAND_ACTOR)}
        if not server:
            self._list_leftovers()
        for row in chosen:
            self.stdout.write(f"\n{row}" + ("" if row in results else ": not tried, as it is stopped or local"))
            for step in list_step_results(results[row]) if row in results else ():
                self.stdout.write(
                    f"  FAILED  {step.title}: {step.problem}" if step.problem else f"  ok      {step.title}"
                )
        if failing := [str(row) for row, health in results.items() if health.cause]:
            raise CommandError(f"Not well: {', '.join(failing)}")

    def _reinstall(self, server: Server) -> None:
        try:
            reinstall_package(server, by=COMMAND_ACTOR)
        except UpstreamError as failure:
            raise CommandError(f"{server}: {format_failure(failure.cause, failure.detail)}") from None

    def _list_leftovers(self) -> None:
        leftovers = {
            "Set aside, and given to no member": home_folders.list_set_aside_folders(),
            "Files of deleted servers": home_folders.list_deleted_server_folders(),
            "Files of deleted users": home_folders.list_deleted_member_folders(),
        }
        for title, paths in leftovers.items():
            if paths:
                self.stdout.write("\n  ".join([f"\n{title}:", *map(str, paths)]))
