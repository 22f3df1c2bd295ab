"""An installation is a data directory and a database on which tests run the real commands, each in its own process."""

import json
import os
import queue
import secrets
import shutil
import subprocess
import sys
import threading
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import psycopg

from bench.ports import free_port
from tests.support.fork_server import ForkedCommand, run_forked
from tests.support.hosts import CenterClients
from tests.support.processes import wait_for_descendant
from tests.support.programs import ROOT

POSTGRESQL_URL = os.environ.get("TEST_DATABASE_URL")
MANAGE_PY = (sys.executable, str(ROOT / "manage.py"))
COMMAND_TIMEOUT_SECONDS = 120
STOP_TIMEOUT_SECONDS = 30
STDERR = 2


@contextmanager
def temporary_database(template):
    """Create a PostgreSQL database as a copy of `template`, yield its URL, and drop it."""
    name = f"mcpcenter_{secrets.token_hex(4)}"
    with closing(psycopg.connect(POSTGRESQL_URL, autocommit=True)) as server:
        server.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        yield urlsplit(POSTGRESQL_URL)._replace(path=name).geturl()
        server.execute(f"DROP DATABASE {name} WITH (FORCE)")


class ServeProcess:
    """This is a running `serve` and the lines that it prints."""

    def __init__(self, process, output):
        self.process = process
        self._lines = queue.Queue()
        threading.Thread(target=self._read_lines, args=[output], daemon=True).start()
        assert self.line().startswith("MCP Center is at")

    @classmethod
    def spawn(cls, command, env, cwd):
        """Run a program that starts `serve`, and return once it listens."""
        process = subprocess.Popen(command, env=env, cwd=cwd, stdout=subprocess.PIPE, text=True)
        return cls(process, process.stdout)

    @classmethod
    def fork(cls, arguments, env, cwd):
        """Start `serve` from the fork server, and return once it listens."""
        reading, writing = os.pipe()
        with Path(os.devnull).open() as no_input, os.fdopen(writing, "w"):
            process = ForkedCommand(arguments, env, cwd, [no_input.fileno(), writing, STDERR])
        return cls(process, os.fdopen(reading))

    def _read_lines(self, output):
        with output:
            for line in output:
                self._lines.put(line.strip())
        self._lines.put("")

    def line(self):
        """Return the next line of its output, or an empty string at the end."""
        return self._lines.get(timeout=COMMAND_TIMEOUT_SECONDS)

    def worker(self):
        """Return the background worker, which is known by its lower priority."""
        serve = psutil.Process(self.process.pid)
        return wait_for_descendant(serve, lambda process: process.nice() > serve.nice())

    def stop(self):
        """Ask it to stop, and return its exit status."""
        self.process.terminate()
        return self.process.wait(STOP_TIMEOUT_SECONDS)


class Installation(CenterClients):
    """This runs commands on one data directory. A test may change `env` and `program` between commands."""

    def __init__(self, data, portal, template=None):
        """Start with the empty tables of the installation `template`, and fork commands from the fork server.

        Without a template there is no shortcut: the first command creates the tables, and each starts a new Python.
        """
        self.data = data
        self.portal = portal
        self.clients = ExitStack()
        self.resources = ExitStack()  # These are closed after the clients.
        self.program = list(MANAGE_PY)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.env = os.environ | {
            "MCPCENTER_DATA_DIR": str(data),
            "MCPCENTER_DATABASE_URL": "",
            "MCPCENTER_APPROVAL_WAIT_SECONDS": "0",
            "MCPCENTER_STOP_SECONDS": "2",
        }
        self._original_env = dict(self.env)
        self._may_fork = template is not None
        if POSTGRESQL_URL:
            source = template.env["MCPCENTER_DATABASE_URL"].rpartition("/")[2] if template else "template0"
            self.env["MCPCENTER_DATABASE_URL"] = self.resources.enter_context(temporary_database(source))
        elif template:
            shutil.copytree(template.data, data)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        with self.resources:
            self.clients.close()

    def _can_fork(self):
        """Return whether a forked command would do the same as a new one. A variable such as LC_ALL would not."""
        changed = {name for name, _ in self.env.items() ^ self._original_env.items()}
        only_settings_changed = all(name.startswith("MCPCENTER_") for name in changed)
        return self._may_fork and only_settings_changed and self.program == list(MANAGE_PY)

    def run(self, *arguments, stdin=""):
        """Run a command to its end, and return the `CompletedProcess`."""
        options = {"env": self.env, "cwd": self.data.parent, "timeout": COMMAND_TIMEOUT_SECONDS}
        if self._can_fork():
            return run_forked(arguments, stdin=stdin, **options)
        return subprocess.run([*self.program, *arguments], input=stdin, capture_output=True, text=True, **options)

    def output(self, *arguments, stdin=""):
        """Run a command that must succeed, and return what it printed."""
        completed = self.run(*arguments, stdin=stdin)
        assert completed.returncode == 0, completed.stderr
        return completed.stdout

    def apply(self, policy):
        return self.output("apply", "-", stdin=json.dumps(policy))

    def token(self, user, api=False):
        """Issue a host token or an API token, and return its text."""
        options = ["--api"] if api else []
        return self.output("token", user, *options).strip()

    def serve(self, *options, port=None, worker=False):
        """Start `serve`, which is stopped when the installation is closed."""
        arguments = ["serve", "--port", str(port or self.port), *options]
        if not worker:
            arguments.append("--no-worker")
        # With a worker or the demo, `serve` starts processes of its own, and how it does that is under test.
        if self._can_fork() and not worker and "--demo" not in options:
            serving = ServeProcess.fork(arguments, self.env, self.data.parent)
        else:
            serving = ServeProcess.spawn([*self.program, *arguments], self.env, self.data.parent)
        self.resources.callback(serving.stop)
        return serving
