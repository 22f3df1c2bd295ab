"""Starting the upstream, the center and its peers, all on loopback."""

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
from typing import Any
from urllib.parse import urlsplit

import httpx2
import psycopg

from bench import driver
from bench.ports import free_port

HERE = Path(__file__).resolve().parent
MANAGE = [sys.executable, str(HERE.parent / "manage.py")]
Json = dict[str, Any]


@contextmanager
def running(command: list[str], env: dict[str, str] | None = None) -> Iterator["subprocess.Popen[str]"]:
    with subprocess.Popen(command, env=os.environ | (env or {}), stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(20)
            process.kill()


def first_line(process: "subprocess.Popen[str]") -> str:
    line = process.stdout.readline() if process.stdout else ""
    if not line:
        raise SystemExit(f"{process.args!r} did not start")
    return line


@contextmanager
def upstream(script: str = "upstream.py") -> Iterator[str]:
    port = free_port()
    with running([sys.executable, str(HERE / script), "--port", str(port)]):
        for _ in range(100):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}/mcp"


def executed(upstream_url: str) -> Json:
    return dict(httpx2.get(upstream_url.removesuffix("/mcp") + "/stats").json())


@dataclass(frozen=True)
class Center:
    url: str
    pid: int
    env: dict[str, str]

    def manage(self, *arguments: str, stdin: str = "") -> str:
        return subprocess.check_output([*MANAGE, *arguments], env=os.environ | self.env, input=stdin, text=True).strip()

    def apply(self, policy: Json) -> None:
        self.manage("apply", "-", stdin=json.dumps(policy))

    def console(self, user: str = "admin") -> Callable[[str], object]:
        """Fetches a page, signed in."""
        browser, link = httpx2.Client(base_url=self.url, timeout=120), self.manage("link", user)
        browser.get(link)
        password = secrets.token_hex(12)
        browser.post(
            link, data={"csrfmiddlewaretoken": browser.cookies["csrftoken"], "password": password, "again": password}
        )
        return lambda path: browser.get(path).raise_for_status()

    def api(self, user: str = "admin") -> httpx2.Client:
        headers = {"Authorization": f"Bearer {self.manage('token', user, '--api')}"}
        return httpx2.Client(base_url=f"{self.url}/api/v1", headers=headers, timeout=120)

    def driver_arguments(self, path: str = "/mcp") -> list[str]:
        return [self.url + path, "--token", self.manage("token", "bench"), "--pid", str(self.pid)]


@contextmanager
def database() -> Iterator[str]:
    """SQLite, unless MCPCENTER_DATABASE_URL names a PostgreSQL in which to make a database."""
    if not (server := os.environ.get("MCPCENTER_DATABASE_URL")):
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
def center(servers: Json, **settings: str) -> Iterator[Center]:
    policy = {
        "users": {"bench": {}, "admin": {"admin": True}},
        "servers": servers,
        "roles": {"bench": {"members": ["bench"], "grants": [{"server": slug, "up_to": "medium"} for slug in servers]}},
    }
    with (
        tempfile.TemporaryDirectory() as data,
        database() as url,
        serving({"MCPCENTER_DATA_DIR": data, "MCPCENTER_DATABASE_URL": url} | settings) as started,
    ):
        started.apply(policy)
        yield started


def memory_kib(pid: int, *, alone: bool = False) -> int:
    """With its children's, and shared pages counted in proportion."""
    return sum(process.memory_full_info().pss for process in driver.process_tree([pid])[: 1 if alone else None]) >> 10


@contextmanager
def serving(env: dict[str, str]) -> Iterator[Center]:
    port = free_port()
    with running([*MANAGE, "serve", "--port", str(port)], env) as process:
        first_line(process)
        yield Center(f"http://127.0.0.1:{port}", process.pid, env)


@contextmanager
def peer(name: str, folder: Path, upstream_url: str) -> Iterator[list[str]]:
    subprocess.run([HERE / "peers" / "install.sh", folder, name], check=True)
    ports = {name: str(free_port()) for name in ("PORT", "PG_PORT", "REDIS_PORT")}
    with running([str(HERE / "peers" / "run.sh"), str(folder), name, upstream_url], ports) as process:
        yield shlex.split(first_line(process))
