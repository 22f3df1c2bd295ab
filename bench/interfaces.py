"""Each command, API list and page, at a usual size and at ten times that."""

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

from bench import approvals, company, gateways
from bench.gateways import Center, Json
from bench.live import live_caller
from bench.measuring import Row, median_ms

LISTS = "servers tools roles users tokens approvals calls events grants memberships"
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
ADMINS_PAGES = [
    *("matrix/", "mcpcenter/role/2/change/", "mcpcenter/user/9/change/", "audit/event/", "mcpcenter/session/"),
    *(f"mcpcenter/{table}/add/" for table in ("server", "role", "user", "rule", "limit", "skill", "check", "channel")),
]


async def _hold(center: Center, count: int) -> None:
    async with approvals.host_of(center, center.manage("token", "bench")) as host:
        for number in range(count):
            await approvals.call(host, "s0_delete_item", {"id": str(number)})


def _get(api: httpx2.Client, path: str) -> None:
    api.get(path).raise_for_status()


def slowest(fetch: Callable[[str], object], paths: Iterable[str]) -> float:
    times = {path: median_ms(partial(fetch, path), 3) for path in paths}
    print(sorted(times.items(), key=lambda item: -item[1])[:8], file=sys.stderr, flush=True)
    return max(times.values())


def _local_call(center: Center, url: str, size: int, home: str) -> float:
    center.apply({"servers": {"mine": {"url": url, "local": True, "max_result_chars": 0, "tools": {"*": "low"}}}})
    center.apply({"users": {"admin": {"admin": True, "grants": [{"server": "mine", "up_to": "low"}]}}})
    Path(home, "c.pyz").write_bytes(httpx2.get(f"{center.url}/mcpcenter.pyz").content)
    client, env = [sys.executable, f"{home}/c.pyz"], {"HOME": home}
    token = center.api().post("/tokens/", json={"kind": "client"}).json()["token"]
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
            if "lorem" not in gateways.first_line(run):
                raise SystemExit("The local call failed.")

        return median_ms(call, 21)


def _measure(size: int, url: str, folder: str) -> Iterator[tuple[str, float]]:
    with gateways.center({"up": {"url": url, "tools": {"*": "low"}}}, MCPCENTER_APPROVAL_WAIT_SECONDS="0") as center:
        policy = company.policy(size, url)
        entries = {f"imported{number}": {"url": f"{url}/{number}"} for number in range(20 * size)}
        edited = policy | {"users": policy["users"] | {"user1": {"auditor": True}}}
        for title, file in {"all new, with discovery": edited, "one difference": policy}.items():
            with live_caller(center) as taken:
                yield f"`apply`, {title}", median_ms(partial(center.apply, file), 1)
            yield "The slowest call beside `apply`, " + title.partition(",")[0], round(max(taken))
        commands: dict[str, tuple[list[str], Json]] = {
            "`export`": (["export"], {}),
            "`import_hosts` of as many servers again": (["import_hosts", "-", "--dry-run"], {"mcpServers": entries}),
            "`doctor` of all servers": (["doctor"], {}),
            "`token`, which is a command's start": (["token", "bench"], {}),
            "`backup`": (["backup", f"{folder}/backup"], {}),
        }
        for title, (command, given) in commands.items():
            yield title, median_ms(partial(center.manage, *command, stdin=json.dumps(given)), 1)
        company.give_tokens(center)
        asyncio.run(_hold(center, 100 * size))
        api = center.api()
        yield "A config", slowest(partial(_get, api), ["/config/codex/?role=r1", "/config/cursor/"])
        for who in ("admin", "user0"):
            lists = [f"/{name}/" for name in LISTS.split()]
            yield f"The slowest API list, as {who}", slowest(partial(_get, center.api(who)), lists)
            pages = [f"/{page}" for page in PAGES + ADMINS_PAGES * (who == "admin")]
            yield f"The slowest page, as {who}", slowest(console := center.console(who), pages)
        yield "The approval queue, as an approver", slowest(console, ["/approvals/"])
        large = {"slug": "large", "url": f"{url}/{500 * size}"}
        yield (
            "Discovering one server of as many tools",
            median_ms(lambda: api.post("/servers/", json=large).raise_for_status(), 1),
        )
        yield "A call through the local client, 1 KiB a size", _local_call(center, url, size, folder)


def rows(options: Namespace) -> Iterator[Row]:
    columns = []
    for size in options.sizes:
        with gateways.upstream() as url, tempfile.TemporaryDirectory() as folder:
            columns.append(dict(_measure(size, url, folder)))
    yield ["ms", *(f"size {size}" for size in options.sizes)]
    for title in columns[0]:
        yield [title, *(column[title] for column in columns)]
