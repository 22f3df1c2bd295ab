"""This module calls tools as a stateless host does, for benchmarks that need to read each result themselves."""

import aiohttp

from bench.driver import STATELESS, Json
from bench.processes import Center

META = {
    "io.modelcontextprotocol/protocolVersion": STATELESS,
    "io.modelcontextprotocol/clientCapabilities": {},
}


def open_host(center: Center) -> aiohttp.ClientSession:
    """Return an HTTP session that calls the center with a new token of the member `bench`."""
    token = center.manage("token", "bench")
    headers = {"Authorization": f"Bearer {token}", "MCP-Protocol-Version": STATELESS, "Mcp-Method": "tools/call"}
    return aiohttp.ClientSession(center.url, headers=headers, connector=aiohttp.TCPConnector(limit=0))


async def call_tool(host: aiohttp.ClientSession, name: str, arguments: Json) -> Json:
    params = {"name": name, "arguments": arguments, "_meta": META}
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    async with host.post("/mcp", json=body, headers={"Mcp-Name": name, "Accept": "application/json"}) as reply:
        return dict((await reply.json())["result"])
