"""The `serve` command runs the web server and the background worker."""

import asyncio
import gc
import signal
import socket
from argparse import ArgumentParser
from contextlib import nullcontext, suppress
from typing import Any

import uvicorn
import uvloop
from django.conf import settings
from django.core.management.base import CommandError
from django.db import connection
from django.utils.module_loading import import_string

from mcpcenter.actions.people.sign_in_links import create_sign_in_link, needs_first_link
from mcpcenter.management import demo
from mcpcenter.management.base import CenterCommand
from mcpcenter.management.open_files import raise_open_file_limit
from mcpcenter.management.public_url import DEFAULT_HOST, DEFAULT_PORT, save_listening_address
from mcpcenter.management.web_server import WebServer
from mcpcenter.management.worker_supervisor import run_background_worker
from mcpcenter.queries.auth.actor import COMMAND_ACTOR


class Command(CenterCommand):
    """Django runs this class as `mcpcenter serve`."""

    help = "Run the console, the API, the MCP endpoint and the background worker."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default=DEFAULT_HOST, help="the address to listen on (default: %(default)s)")
        parser.add_argument("--port", type=int, default=DEFAULT_PORT, help="(default: %(default)s)")
        parser.add_argument("--no-worker", action="store_true", help="leave background work to `worker`s elsewhere")
        parser.add_argument("--demo", action="store_true", help="run an example, in a data directory of its own")

    def execute(self, *args: Any, **options: Any) -> str | None:
        if options["demo"] and not settings.DEMO:
            demo.restart_in_own_directory(options["host"], options["port"])
        return super().execute(*args, **options)

    def handle(self, *args: Any, host: str, port: int, **options: Any) -> None:
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            listener = socket.create_server((host, port), family=family, backlog=2048)
        except (OSError, OverflowError) as error:
            raise CommandError(f"Cannot listen on {host}:{port}: {error}. Choose another --port or --host.") from None
        save_listening_address(host, listener.getsockname()[1])
        greeting = [f"MCP Center is at {settings.PUBLIC_URL}/ and keeps its data in {settings.DATA_DIR}"]
        if options["demo"]:
            demo.set_up()
            greeting += demo.format_invitation()
        elif needs_first_link():
            greeting.append(
                f"Create the administrator with this one-time link: {create_sign_in_link(None, by=COMMAND_ACTOR)}"
            )

        connection.close()
        raise_open_file_limit()
        application = import_string("mcpcenter.asgi.Application")()
        with nullcontext() if options["no_worker"] else run_background_worker(listener):
            # uvicorn raises the signal again after it has stopped, which must not cut our own tidying short.
            for stop_signal in (signal.SIGINT, signal.SIGTERM):
                signal.signal(stop_signal, lambda *_: None)
            uvloop.run(self._serve(application, listener, greeting))

    async def _serve(self, application: Any, listener: socket.socket, greeting: list[str]) -> None:
        config = uvicorn.Config(
            application,
            interface="asgi3",
            lifespan="on",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=bool(settings.TRUSTED_PROXIES),
            forwarded_allow_ips=settings.TRUSTED_PROXIES,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=1,
        )
        server = WebServer(config)
        greeter = asyncio.create_task(self._greet_when_started(server, greeting))
        try:
            await server.serve([listener])
        finally:
            greeter.cancel()
            with suppress(asyncio.CancelledError):
                await greeter

    async def _greet_when_started(self, server: uvicorn.Server, greeting: list[str]) -> None:
        while not server.started:  # noqa: ASYNC110  uvicorn has no event for it.
            await asyncio.sleep(0.01)
        gc.freeze()  # What exists by now lives as long as the process, so collections can skip it.
        self.stdout.write("\n".join(greeting))
        self.stdout.flush()
