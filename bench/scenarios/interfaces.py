"""This measures each command, API list and page, at a usual size and at ten times that."""

import asyncio
import json
import subprocess
import sys
import tempfile
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import httpx2

from bench import company, processes
from bench.driver import Json
from bench.host import call_tool, open_host
from bench.live_caller import run_live_caller
from bench.measuring import Row, measure_median_ms
from bench.processes import Center

API_LISTS = "servers tools roles users tokens approvals calls events grants memberships"
PAGES = [
    *(
        "",
        "approvals/",
        "catalogue/",
        "catalogue/?server=s1",
        "connect/",
        "try/",
        "credentials/",
        "account/",
        "explain/",
    ),
    *(f"mcpcenter/{table}/" for table in ("server", "tool", "role", "user", "token", "approval", "call", "change")),
    *("mcpcenter/server/2/change/", "mcpcenter/tool/30/change/", "mcpcenter/token/add/", "servers/s0/review/"),
]
ADMIN_PAGES = [
    *("matrix/", "mcpcenter/role/2/change/", "mcpcenter/user/9/change/", "audit/event/", "mcpcenter/session/"),
    *(f"mcpcenter/{table}/add/" for table in ("server", "role", "user", "rule", "limit", "skill", "check", "channel")),
]


async def _create_pending_approvals(center: Center, count: int) -> None:
    async with open_host(center) as host:
        for number in range(count):
            await call_tool(host, "s0_delete_item", {"id": str(number)})


def _get(api: httpx2.Client, path: str) -> None:
    api.get(path).raise_for_status()


def measure_slowest_ms(fetch: Callable[[str], object], paths: Iterable[str]) -> float:
    """Return the median time of the slowest path, and print the slowest few."""
    times = {path: measure_median_ms(partial(fetch, path), 3) for path in paths}
    print(sorted(times.items(), key=lambda item: -item[1])[:8], file=sys.stderr, flush=True)
    return max(times.values())


def _measure_local_call(center: Center, url: str, size: int, home: str) -> float:
    """Return the median time of a call through the member's client, with a result of `size` KiB."""
    center.apply({"servers": {"mine": {"url": url, "local": True, "max_result_chars": 0, "tools": {"*": "low"}}}})
    center.apply({"users": {"admin": {"admin": True, "grants": [{"server": "mine", "up_to": "low"}]}}})
    Path(home, "c.pyz").write_bytes(httpx2.get(f"{center.url}/mcpcenter.pyz").content)
    client = [sys.executable, f"{home}/c.pyz"]
    env = {"HOME": home}
    token = center.open_api().post("/tokens/", json={"kind": "client"}).json()["token"]
    subprocess.run([*client, "login", "--token"], input=token.encode(), env=env, check=True, capture_output=True)
    with subprocess.Popen(
        [*client, "run", "mine"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env, text=True
    ) as run:

        def call() -> None:
            params = {"name": "blob", "arguments": {"size": size << 10}}
            print(
                json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}),
                file=run.stdin,
                flush=True,
            )
            if "lorem" not in processes.read_line(run):
                raise SystemExit("The local call failed.")

        return measure_median_ms(call, 21)


def _measure_at_size(size: int, url: str, folder: str) -> Iterator[tuple[str, float]]:
    """Yield the title and the milliseconds of each measurement, in a company of this size."""
    with processes.run_new_center(
        {"up": {"url": url, "tools": {"*": "low"}}}, MCPCENTER_APPROVAL_WAIT_SECONDS="0"
    ) as center:
        policy = company.build_policy(size, url)
        entries = {f"imported{number}": {"url": f"{url}/{number}"} for number in range(20 * size)}
        edited = policy | {"users": policy["users"] | {"user1": {"auditor": True}}}
        for title, file in {"all new, with discovery": edited, "one difference": policy}.items():
            with run_live_caller(center) as latencies_ms:
                yield f"`apply`, {title}", measure_median_ms(partial(center.apply, file), 1)
            yield "The slowest call beside `apply`, " + title.partition(",")[0], round(max(latencies_ms))
        commands: dict[str, tuple[list[str], Json]] = {
            "`export`": (["export"], {}),
            "`import_hosts` of as many servers again": (["import_hosts", "-", "--dry-run"], {"mcpServers": entries}),
            "`doctor` of all servers": (["doctor"], {}),
            "`token`, which is a command's start": (["token", "bench"], {}),
            "`backup`": (["backup", f"{folder}/backup"], {}),
        }
        for title, (command, stdin) in commands.items():
            yield title, measure_median_ms(partial(center.manage, *command, stdin=json.dumps(stdin)), 1)
        company.issue_tokens(center)
        asyncio.run(_create_pending_approvals(center, 100 * size))
        api = center.open_api()
        yield "A config", measure_slowest_ms(partial(_get, api), ["/config/codex/?role=r1", "/config/cursor/"])
        for user in ("admin", "user0"):
            lists = [f"/{name}/" for name in API_LISTS.split()]
            yield f"The slowest API list, as {user}", measure_slowest_ms(partial(_get, center.open_api(user)), lists)
            pages = PAGES + ADMIN_PAGES if user == "admin" else PAGES
            fetch_page = center.open_console(user)
            yield f"The slowest page, as {user}", measure_slowest_ms(fetch_page, [f"/{page}" for page in pages])
        yield "The approval queue, as an approver", measure_slowest_ms(fetch_page, ["/approvals/"])
        large = {"slug": "large", "url": f"{url}/{500 * size}"}
        yield (
            "Discovering one server of as many tools",
            measure_median_ms(lambda: api.post("/servers/", json=large).raise_for_status(), 1),
        )
        yield "A call through the local client, 1 KiB a size", _measure_local_call(center, url, size, folder)


def measure(options: Namespace) -> Iterator[Row]:
    columns = []
    for size in options.sizes:
        with processes.run_upstream() as url, tempfile.TemporaryDirectory() as folder:
            columns.append(dict(_measure_at_size(size, url, folder)))
    yield ["ms", *(f"size {size}" for size in options.sizes)]
    for title in columns[0]:
        yield [title, *(column[title] for column in columns)]
