"""The `worker` command runs the background worker without the web server."""

import os
import signal
from argparse import SUPPRESS, ArgumentParser
from typing import Any

from django.conf import settings
from django.utils.module_loading import import_string

from mcpcenter.management.base import CenterCommand
from mcpcenter.management.open_files import raise_open_file_limit
from mcpcenter.management.worker_supervisor import start_first_worker, supervise


class Command(CenterCommand):
    """Django runs this class as `mcpcenter worker`."""

    help = "Run the Celery worker and its schedule. `serve` starts one by itself."

    def add_arguments(self, parser: ArgumentParser) -> None:
        # The supervisor passes this to the child process that does the work.
        parser.add_argument("--supervised", choices=["first", "replacement"], help=SUPPRESS)

    def handle(self, *args: Any, supervised: str | None, **options: Any) -> None:
        if supervised:
            os.nice(5)  # Calls come first.
            # Celery is imported only here, so that `serve` and the supervisor do not carry it.
            import_string("mcpcenter.tasks.worker.run_worker")(is_replacement=supervised == "replacement")
        else:
            raise_open_file_limit()
            stop_fd = _open_stop_pipe()
            supervise(start_first_worker(), stop_fd, grace_seconds=settings.STOP_SECONDS)


def _open_stop_pipe() -> int:
    """Return a file descriptor that becomes readable when this process gets a stop signal."""
    read_fd, write_fd = os.pipe()
    for stop_signal in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop_signal, lambda *_: os.write(write_fd, b"\0"))
    return read_fd
