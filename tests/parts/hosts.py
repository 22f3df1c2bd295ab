"""Hosts: the SDK's own client, and bare HTTP for what no client would send."""

from contextlib import asynccontextmanager
from functools import partial

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp_types import Implementation

SESSIONS, STATELESS = ERAS = ("2025-11-25", "2026-07-28")
INITIALIZE = {
    "jsonrpc": "2.0",
    "id": 0,
    "method": "initialize",
    "params": {"protocolVersion": SESSIONS, "capabilities": {}, "clientInfo": {"name": "bare\0", "version": "1"}},
}


def bearer(token):
    return {"Authorization": f"Bearer {token}"} if token else {}


def text_of(result):
    return "\n".join(part.text for part in result.content if part.type == "text")


def ticket_of(result):
    return result.meta["mcpcenter/ticket"]


def refusal_of(result):
    return (result.meta or {}).get("mcpcenter/refusal")


def withheld_for(result):
    """The true outcome of a call whose result is withheld, and the reason."""
    assert refusal_of(result) is None and "refused" not in text_of(result)
    return result.meta["mcpcenter/outcome"], result.meta["mcpcenter/withheld"]["reason"]


@asynccontextmanager
async def connected(url, token, era, auth=None, name="test-host", **options):
    async with httpx2.AsyncClient(headers=bearer(token), auth=auth, timeout=120, verify=False, trust_env=False) as http:
        transport = streamable_http_client(url, http_client=http, max_sse_event_size=None)
        info = Implementation(name=name, version="1.2")
        mode = "legacy" if era == SESSIONS else "auto"
        async with Client(transport, mode=mode, client_info=info, cache=None, **options) as client:
            assert client.protocol_version == era
            yield client


class Host:
    """The SDK's client, for tests that are not async."""

    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def __getattr__(self, method):
        return lambda *args, **kwargs: self.portal.call(partial(getattr(self.client, method), *args, **kwargs))

    def names(self):
        return [tool.name for tool in self.list_tools().tools]

    def start(self, tool, /, **arguments):
        return self.portal.start_task_soon(self.client.call_tool, tool, arguments)

    def call(self, tool, /, **arguments):
        return self.start(tool, **arguments).result()

    def text(self, tool, /, **arguments):
        result = self.call(tool, **arguments)
        assert not result.is_error, text_of(result)
        return text_of(result)

    def resume(self, ticket):
        return self.call("center_continue", ticket=ticket)


def envelope(method, params=None, capabilities=None):
    """The body and headers of a stateless request."""
    meta = {
        "io.modelcontextprotocol/protocolVersion": STATELESS,
        "io.modelcontextprotocol/clientCapabilities": capabilities or {},
    }
    params = params or {}
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params | {"_meta": params.get("_meta", {}) | meta}}
    name = params.get("name") or params.get("uri")
    headers = {"MCP-Protocol-Version": STATELESS, "Mcp-Method": method, "Accept": "application/json"}
    return body, headers | ({"Mcp-Name": name} if name else {})


class Doors:
    """What a test does with any running center."""

    def host(self, user=None, era=STATELESS, path="/mcp", token=None, url=None, **options):
        opening = connected((url or self.url) + path, token or (user and self.token(user)), era, **options)
        return Host(self.portal, self.clients.enter_context(self.portal.wrap_async_context_manager(opening)))

    def http(self, token=None, path=""):
        options = {"headers": bearer(token), "timeout": 60, "verify": False, "trust_env": False}
        return self.clients.enter_context(httpx2.Client(base_url=self.url + path, **options))

    def api(self, user):
        return self.http(self.token(user, api=True), "/api/v1")

    def post(self, token, method, params=None, path="/mcp"):
        body, headers = envelope(method, params)
        return self.http(token).post(path, json=body, headers=headers)

    def approve(self, ticket, *approvers):
        for approver in approvers:
            self.api(approver).post(f"/approvals/{ticket}/approve/").raise_for_status()
