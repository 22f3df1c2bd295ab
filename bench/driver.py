"""Load an MCP endpoint for a fixed time, check every answer, and print one line of JSON.

    python driver.py http://127.0.0.1:8000/mcp --token T --callers 32 --pid GATEWAY_PID

The endpoint must lead to upstream.py. A wrong or refused answer counts as an error, never as a call.
"""

import argparse
import asyncio
import itertools
import json
import time
from typing import Any

import aiohttp
import msgspec
import psutil
import uvloop

Json = dict[str, Any]
STATELESS = "2026-07-28"
SESSIONS = "2025-11-25"
PROTOCOL_VERSIONS = SESSIONS, STATELESS
CLIENT_INFO = {"name": "driver", "version": "1"}
STATELESS_META = {
    "io.modelcontextprotocol/protocolVersion": STATELESS,
    "io.modelcontextprotocol/clientInfo": CLIENT_INFO,
    "io.modelcontextprotocol/clientCapabilities": {},
}


class WrongAnswer(Exception):
    """The endpoint answered, but not with the expected result."""


class Caller:
    """A caller is one MCP client. It has a session of its own if its protocol version uses sessions."""

    def __init__(self, http: aiohttp.ClientSession, url: str, version: str, headers: dict[str, str]) -> None:
        self.http = http
        self.url = url
        self.version = version
        self.ids = itertools.count(1)
        self.headers = {"Accept": "application/json, text/event-stream", "Content-Type": "application/json", **headers}

    async def open(self) -> "Caller":
        """Do the handshake that the protocol version needs, and return this caller."""
        if self.version != STATELESS:
            await self.request(
                "initialize", {"protocolVersion": self.version, "capabilities": {}, "clientInfo": CLIENT_INFO}
            )
        self.headers["MCP-Protocol-Version"] = self.version
        if self.version != STATELESS:
            ready = {"jsonrpc": "2.0", "method": "notifications/initialized"}
            async with self.http.post(self.url, json=ready, headers=self.headers) as response:
                await response.read()
        return self

    async def request(self, method: str, params: Json) -> Json:
        """Send one request and return its result, whether that comes as JSON or in a stream."""
        headers = self.headers
        request_id = next(self.ids)
        if self.version == STATELESS:
            params = {**params, "_meta": STATELESS_META}
            headers = {**headers, "Mcp-Method": method}
            if "name" in params:
                headers["Mcp-Name"] = params["name"]
        message = msgspec.json.encode({"jsonrpc": "2.0", "id": request_id, "method": method, "params": params})
        async with self.http.post(self.url, data=message, headers=headers, allow_redirects=False) as response:
            body = await response.read()
            if response.status != 200:
                raise WrongAnswer(f"HTTP {response.status}: {body[:200]!r}")
            if session := response.headers.get("Mcp-Session-Id"):
                self.headers["Mcp-Session-Id"] = session
            streamed = response.content_type == "text/event-stream"
        events = [line[5:] for line in body.split(b"\n") if line.startswith(b"data:")] if streamed else [body]
        for reply in (msgspec.json.decode(event) for event in events if event.strip()):
            if reply.get("id") == request_id and "result" in reply:
                return dict(reply["result"])
        raise WrongAnswer(repr(body[:300]))

    async def listen(self) -> aiohttp.ClientResponse:
        """Open the stream of notifications, as a host does that is connected and idle."""
        if self.version != STATELESS:
            return await self.http.get(self.url, headers=self.headers, raise_for_status=True)
        params = {"notifications": {"toolsListChanged": True}, "_meta": STATELESS_META}
        message = {"jsonrpc": "2.0", "id": 0, "method": "subscriptions/listen", "params": params}
        headers = self.headers | {"Mcp-Method": "subscriptions/listen"}
        return await self.http.post(self.url, json=message, headers=headers, raise_for_status=True)

    async def list_tool_names(self) -> list[str]:
        names: list[str] = []
        params: Json = {}
        while True:
            page = await self.request("tools/list", params)
            names += [tool["name"] for tool in page["tools"]]
            if not page.get("nextCursor"):
                return names
            params = {"cursor": page["nextCursor"]}

    async def call_tool(self, tool: str, arguments: Json) -> str:
        """Call a tool, and return the text of its result."""
        result = await self.request("tools/call", {"name": tool, "arguments": arguments})
        if result.get("isError"):
            raise WrongAnswer(str(result)[:300])
        return str(result["content"][0]["text"])


async def make_call(caller: Caller, options: argparse.Namespace, tool: str, serial: int) -> bool:
    """Make one call of the chosen workload, and return whether its answer is right."""
    size: int = options.size
    match options.work:
        case "echo":
            return await caller.call_tool(tool, {"text": f"call {serial}"}) == f"call {serial}"
        case "blob":
            return len(await caller.call_tool(tool, {"size": size})) == size
        case "sleep":
            return await caller.call_tool(tool, {"ms": size}) == str(size)
    return len(await caller.list_tool_names()) >= size


def list_process_tree(pids: list[int]) -> list[psutil.Process]:
    """Return these processes, followed by all their descendants."""
    roots = [psutil.Process(pid) for pid in pids]
    return roots + [child for root in roots for child in root.children(recursive=True)]


def measure_cpu_seconds(pids: list[int]) -> float:
    return sum(sum(process.cpu_times()[:4]) for process in list_process_tree(pids))


async def run_callers(callers: list[Caller], options: argparse.Namespace, tool: str, seconds: float) -> Json:
    """Keep every caller busy for this long, and return the rate, the latencies and the cost."""
    latencies: list[float] = []
    errors: list[str] = []
    serials = itertools.count()
    cpu_before = measure_cpu_seconds(options.pid)
    start = time.perf_counter()

    async def keep_calling(caller: Caller) -> None:
        while (sent_at := time.perf_counter()) < start + seconds:
            try:
                if not await make_call(caller, options, tool, next(serials)):
                    raise WrongAnswer("wrong answer")
                latencies.append((time.perf_counter() - sent_at) * 1000)
            except (WrongAnswer, aiohttp.ClientError, TimeoutError) as error:
                errors.append(repr(error))
                await asyncio.sleep(0.01)

    await asyncio.gather(*map(keep_calling, callers))
    report: Json = {"calls": len(latencies), "errors": len(errors), "first_error": next(iter(errors), None)}
    report["per_s"] = round(len(latencies) / (time.perf_counter() - start), 1)
    if latencies:
        latencies.sort()
        report |= {f"p{p}_ms": round(latencies[len(latencies) * p // 100], 2) for p in (50, 95, 99)}
    if latencies and options.pid:
        report["cpu_ms_per_call"] = round((measure_cpu_seconds(options.pid) - cpu_before) * 1000 / len(latencies), 3)
        report["pss_mib"] = sum(process.memory_full_info().pss for process in list_process_tree(options.pid)) >> 20
    return report


async def measure(options: argparse.Namespace) -> Json:
    """Connect the callers, warm up, and return the report of one timed run."""
    headers = dict(header.split(": ", 1) for header in options.header)
    if options.token:
        headers["Authorization"] = f"Bearer {options.token}"
    connector = aiohttp.TCPConnector(limit=0)
    timeout = aiohttp.ClientTimeout(total=30)
    async with aiohttp.ClientSession(connector=connector, timeout=timeout) as http:
        callers = [await Caller(http, options.url, options.version, headers).open() for _ in range(options.callers)]
        names = await callers[0].list_tool_names()
        tool = next((name for name in names if name.endswith(options.work)), "")
        if not tool and options.work != "list":
            raise SystemExit(f"no tool ends in {options.work!r} among {names[:20]}")
        await run_callers(callers, options, tool, options.warm_up)
        report = await run_callers(callers, options, tool, options.seconds)
    return {"work": options.work, "era": options.version, "callers": options.callers, **report}


def parse_options(argv: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url")
    parser.add_argument("--token")
    parser.add_argument("--header", action="append", default=[], metavar="'NAME: VALUE'")
    parser.add_argument("--era", dest="version", choices=[SESSIONS, STATELESS], default=SESSIONS)
    parser.add_argument("--work", choices=["echo", "blob", "sleep", "list"], default="echo")
    parser.add_argument("--size", type=int, default=1, help="blob: bytes; sleep: ms; list: tools expected")
    parser.add_argument("--callers", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=6)
    parser.add_argument("--warm-up", type=float, default=1)
    parser.add_argument("--pid", type=int, action="append", default=[], help="count this process tree's CPU and memory")
    return parser.parse_args(argv)


if __name__ == "__main__":
    print(json.dumps(uvloop.run(measure(parse_options()))))
