import json
import os
import queue
import secrets
import shutil
import subprocess
import sys
import threading
from contextlib import ExitStack, closing, contextmanager
from urllib.parse import urlsplit

import psutil
import psycopg

from bench.ports import free_port
from tests.support.hosts import CenterClients
from tests.support.processes import wait_for_descendant
from tests.support.programs import ROOT

POSTGRESQL_URL = os.environ.get("TEST_DATABASE_URL")


@contextmanager
def new_database(template="template0"):
    name = f"mcpcenter_{secrets.token_hex(4)}"
    with closing(psycopg.connect(POSTGRESQL_URL, autocommit=True)) as server:
        server.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        yield urlsplit(POSTGRESQL_URL)._replace(path=name).geturl()
        server.execute(f"DROP DATABASE {name} WITH (FORCE)")


class ServeProcess:
    """A running `serve`."""

    def __init__(self, command, env, cwd):
        self.process = subprocess.Popen(command, env=env, cwd=cwd, stdout=subprocess.PIPE, text=True)
        self.lines = queue.Queue()
        threading.Thread(target=self._read, daemon=True).start()
        assert self.line().startswith("MCP Center is at")

    def _read(self):
        with self.process.stdout:
            for line in self.process.stdout:
                self.lines.put(line.strip())
        self.lines.put("")

    def line(self):
        return self.lines.get(timeout=90)

    def worker(self):
        """The one process below `serve` that lets calls come first."""
        serve = psutil.Process(self.process.pid)
        return wait_for_descendant(serve, lambda process: process.nice() > serve.nice())

    def stop(self):
        self.process.terminate()
        return self.process.wait(30)


class Installation(CenterClients):
    def __init__(self, data, portal, like=None):
        """Given another that has only its tables, it starts with those."""
        self.data, self.portal, self.clients, self.parts = data, portal, ExitStack(), ExitStack()
        self.program = [sys.executable, str(ROOT / "manage.py")]
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.env = os.environ | {"MCPCENTER_DATA_DIR": str(data), "MCPCENTER_WAIT_SECONDS": "2"}
        self.env |= {"MCPCENTER_STOP_SECONDS": "2", "MCPCENTER_DATABASE_URL": ""}
        if POSTGRESQL_URL:
            template = [like.env["MCPCENTER_DATABASE_URL"].rpartition("/")[2]] if like else []
            self.env["MCPCENTER_DATABASE_URL"] = self.parts.enter_context(new_database(*template))
        elif like:
            shutil.copytree(like.data, data)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        with self.parts:
            self.clients.close()

    def run(self, *arguments, stdin=""):
        options = {"env": self.env, "cwd": self.data.parent, "capture_output": True, "text": True, "timeout": 120}
        return subprocess.run([*self.program, *arguments], input=stdin, **options)

    def output(self, *arguments, stdin=""):
        done = self.run(*arguments, stdin=stdin)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def apply(self, policy):
        return self.output("apply", "-", stdin=json.dumps(policy))

    def token(self, user, api=False):
        return self.output("token", user, *["--api"] * api).strip()

    def serve(self, *arguments, port=None, worker=False):
        command = [
            *self.program,
            "serve",
            "--port",
            str(port or self.port),
            *arguments,
            *["--no-worker"] * (not worker),
        ]
        serving = ServeProcess(command, self.env, self.data.parent)
        self.parts.callback(serving.stop)
        return serving
