"""This module starts the upstream server, the center and its peers as processes, all on loopback."""

import json
import os
import secrets
import shlex
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
import psycopg

from bench.driver import Json, list_process_tree
from bench.ports import free_port

BENCH_DIR = Path(__file__).resolve().parent
MANAGE = [sys.executable, str(BENCH_DIR.parent / "manage.py")]


@contextmanager
def run_process(command: list[str], env: dict[str, str] | None = None) -> Iterator["subprocess.Popen[str]"]:
    """Run a command for the length of the block, with `env` added to the environment."""
    with subprocess.Popen(command, env=os.environ | (env or {}), stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(20)
            process.kill()


def read_line(process: "subprocess.Popen[str]") -> str:
    """Return the next line of the process's output. Exit if it has ended."""
    line = process.stdout.readline() if process.stdout else ""
    if not line:
        raise SystemExit(f"{process.args!r} did not start")
    return line


@contextmanager
def run_upstream(script: str = "upstream.py") -> Iterator[str]:
    """Run one of the MCP servers in this folder, and yield its URL once it listens."""
    port = free_port()
    with run_process([sys.executable, str(BENCH_DIR / script), "--port", str(port)]):
        for _ in range(100):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}/mcp"


def fetch_execution_counts(upstream_url: str) -> Json:
    """Return how often the upstream server has run each of its tools."""
    return dict(httpx2.get(upstream_url.removesuffix("/mcp") + "/stats").json())


@dataclass(frozen=True)
class Center:
    """This is a running center, which can be reached by its commands, its console and its API."""

    url: str
    pid: int
    env: dict[str, str]

    def manage(self, *arguments: str, stdin: str = "") -> str:
        """Run a management command, and return its output."""
        return subprocess.check_output([*MANAGE, *arguments], env=os.environ | self.env, input=stdin, text=True).strip()

    def apply(self, policy: Json) -> None:
        self.manage("apply", "-", stdin=json.dumps(policy))

    def open_console(self, user: str = "admin") -> Callable[[str], object]:
        """Sign in to the console, and return a function that fetches the page at a path."""
        browser = httpx2.Client(base_url=self.url, timeout=120)
        link = self.manage("link", user)
        browser.get(link)
        password = secrets.token_hex(12)
        browser.post(
            link, data={"csrfmiddlewaretoken": browser.cookies["csrftoken"], "password": password, "again": password}
        )
        return lambda path: browser.get(path).raise_for_status()

    def open_api(self, user: str = "admin") -> httpx2.Client:
        headers = {"Authorization": f"Bearer {self.manage('token', user, '--api')}"}
        return httpx2.Client(base_url=f"{self.url}/api/v1", headers=headers, timeout=120)

    def build_driver_arguments(self, path: str = "/mcp") -> list[str]:
        """Return the load driver's arguments for calling this center with a new token."""
        return [self.url + path, "--token", self.manage("token", "bench"), "--pid", str(self.pid)]


@contextmanager
def create_database() -> Iterator[str]:
    """Yield the URL of a new database on the PostgreSQL that MCPCENTER_DATABASE_URL names, or "" for SQLite."""
    server = os.environ.get("MCPCENTER_DATABASE_URL")
    if not server:
        yield ""
        return
    name = f"bench_{secrets.token_hex(4)}"
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
        try:
            yield urlsplit(server)._replace(path=name).geturl()
        finally:
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def run_new_center(servers: Json, **settings: str) -> Iterator[Center]:
    """Run a center on a new database, in which the member `bench` may call these servers."""
    policy = {
        "users": {"bench": {}, "admin": {"admin": True}},
        "servers": servers,
        "roles": {"bench": {"members": ["bench"], "grants": [{"server": slug, "up_to": "medium"} for slug in servers]}},
    }
    with (
        tempfile.TemporaryDirectory() as data,
        create_database() as url,
        run_center({"MCPCENTER_DATA_DIR": data, "MCPCENTER_DATABASE_URL": url} | settings) as center,
    ):
        center.apply(policy)
        yield center


def measure_memory_kib(pid: int, *, without_children: bool = False) -> int:
    """Return the memory of a process and its children, with shared pages counted in proportion."""
    tree = list_process_tree([pid])
    if without_children:
        tree = tree[:1]
    return sum(process.memory_full_info().pss for process in tree) >> 10


@contextmanager
def run_center(env: dict[str, str]) -> Iterator[Center]:
    """Run `serve` for the installation that these settings name."""
    port = free_port()
    with run_process([*MANAGE, "serve", "--port", str(port)], env) as process:
        read_line(process)
        yield Center(f"http://127.0.0.1:{port}", process.pid, env)


@contextmanager
def run_peer(name: str, folder: Path, upstream_url: str) -> Iterator[list[str]]:
    """Install and run another gateway in front of the upstream, and yield the load driver's arguments for it."""
    subprocess.run([BENCH_DIR / "peers" / "install.sh", folder, name], check=True)
    ports = {variable: str(free_port()) for variable in ("PORT", "PG_PORT", "REDIS_PORT")}
    with run_process([str(BENCH_DIR / "peers" / "run.sh"), str(folder), name, upstream_url], ports) as process:
        yield shlex.split(read_line(process))
