"""The `doctor` command tries each server step by step."""

from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from mcpcenter.calls.discovery.discover import discover_servers
from mcpcenter.calls.discovery.package_installs import reinstall_package, wait_for_installations
from mcpcenter.management.base import CenterCommand
from mcpcenter.models import Health, Server
from mcpcenter.models.name_errors import suggest_name
from mcpcenter.queries.auth.actor import COMMAND_ACTOR
from mcpcenter.queries.messages.server_errors import format_failure
from mcpcenter.queries.servers import home_folders
from mcpcenter.queries.servers.health import list_step_results
from mcpcenter.upstream.errors import ErrorCause, UpstreamError


class Command(CenterCommand):
    """Django runs this class as `mcpcenter doctor`."""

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
        results = self._check(chosen)
        if not server:
            self._print_leftover_folders()
        for row in chosen:
            self._print_steps(row, results.get(row))
        if failing := [str(row) for row, health in results.items() if health.cause]:
            raise CommandError(f"Not well: {', '.join(failing)}")

    def _check(self, servers: list[Server]) -> dict[Server, Health]:
        """Check the servers. Wait for the packages that are still being installed, and check those again."""
        results = {health.server: health for health in discover_servers(servers, by=COMMAND_ACTOR)}
        installing = [server for server, health in results.items() if health.cause == ErrorCause.INSTALLING]
        if installing:
            self.stdout.write(f"Still installing: {', '.join(map(str, installing))}")
            self.stdout.flush()
            wait_for_installations(installing)
            results |= {health.server: health for health in discover_servers(installing, by=COMMAND_ACTOR)}
        return results

    def _print_steps(self, server: Server, health: Health | None) -> None:
        if health is None:
            self.stdout.write(f"\n{server}: not tried, as it is stopped or local")
            return
        self.stdout.write(f"\n{server}")
        for step in list_step_results(health):
            self.stdout.write(f"  FAILED  {step.title}: {step.problem}" if step.problem else f"  ok      {step.title}")

    def _reinstall(self, server: Server) -> None:
        try:
            reinstall_package(server, by=COMMAND_ACTOR)
        except UpstreamError as error:
            raise CommandError(f"{server}: {format_failure(error.cause, error.detail)}") from None

    def _print_leftover_folders(self) -> None:
        leftovers = {
            "Set aside, and given to no member": home_folders.list_set_aside_folders(),
            "Files of deleted servers": home_folders.list_deleted_server_folders(),
            "Files of deleted users": home_folders.list_deleted_member_folders(),
        }
        for title, paths in leftovers.items():
            if paths:
                self.stdout.write("\n  ".join([f"\n{title}:", *map(str, paths)]))
