"""Commands are forked from a process that has already imported the large libraries, which is most of a cold start.

Each command still has a process of its own, and reads the settings and imports the center's code anew.
"""

import gc
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from tempfile import TemporaryFile

# None of these may read Django's settings when it is imported. One that is not installed is skipped.
PRELOADED_MODULES = [
    "aiohttp",
    "cryptography.x509",
    "django.contrib.admin",
    "django.core.management",
    "django.db.migrations",
    "django.test",
    "jsonschema_rs",
    "jwcrypto.jwt",
    "mcp",
    "oauthlib.oauth2",
    "psycopg",
    "requests",
    "ruamel.yaml",
    "sqlglot",
    "uvicorn",
    "uvloop",
]

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(PRELOADED_MODULES)
# Starting a process also collects the exit status of all others, which only one thread may read.
_status_lock = threading.Lock()


class ForkedCommand:
    """This is a running `mcpcenter` command, with the part of `subprocess.Popen`'s interface that tests use."""

    def __init__(self, arguments, env, cwd, descriptors):
        """Start the command with the three `descriptors` as its standard input, output and error."""
        self.args = [str(argument) for argument in arguments]
        # A `Connection` is how multiprocessing hands a descriptor to a child.
        streams = [Connection(os.dup(descriptor)) for descriptor in descriptors]
        self._process = _context.Process(target=_run_command, args=[self.args, dict(env), cwd, streams])
        with _status_lock:
            self._process.start()
        for stream in streams:
            stream.close()
        self.pid = self._process.pid

    def poll(self):
        with _status_lock:
            return self._process.exitcode

    def wait(self, timeout=None):
        if not wait([self._process.sentinel], timeout):
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def run_forked(arguments, env, cwd, stdin, timeout):
    """Run a command to its end, and return what `subprocess.run` would."""
    with TemporaryFile("w+") as given, TemporaryFile("w+") as output, TemporaryFile("w+") as errors:
        given.write(stdin)
        given.seek(0)
        command = ForkedCommand(arguments, env, cwd, [given.fileno(), output.fileno(), errors.fileno()])
        try:
            status = command.wait(timeout)
        finally:
            command.kill()
        output.seek(0)
        errors.seek(0)
        return subprocess.CompletedProcess(command.args, status, output.read(), errors.read())


def _run_command(arguments, env, cwd, streams):
    """Make the forked process look like one that has just been started, and run the command in it."""
    from django.conf import settings

    from mcpcenter.cli import main

    for number, stream in enumerate(streams):
        os.dup2(stream.fileno(), number)
        stream.close()
    sys.stdin = os.fdopen(0, closefd=False)
    sys.stdout = os.fdopen(1, "w", closefd=False)
    sys.stderr = os.fdopen(2, "w", buffering=1, errors="backslashreplace", closefd=False)
    assert not settings.configured, "A preloaded module has read Django's settings."
    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    sys.argv = ["mcpcenter", *arguments]
    gc.freeze()  # A collection would copy every page that is shared with the fork server.
    main()
