"""Tests act as hosts with the SDK's own client, and with bare HTTP for what no client would send."""

from contextlib import asynccontextmanager
from functools import partial

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp_types import Implementation

SESSION_VERSION = "2025-11-25"
STATELESS_VERSION = "2026-07-28"
PROTOCOL_VERSIONS = (SESSION_VERSION, STATELESS_VERSION)
INITIALIZE = {
    "jsonrpc": "2.0",
    "id": 0,
    "method": "initialize",
    "params": {
        "protocolVersion": SESSION_VERSION,
        "capabilities": {},
        "clientInfo": {"name": "bare\0", "version": "1"},
    },
}


def build_auth_header(token):
    return {"Authorization": f"Bearer {token}"} if token else {}


def get_text(result):
    return "\n".join(part.text for part in result.content if part.type == "text")


def get_ticket(result):
    return result.meta["mcpcenter/ticket"]


def get_refusal(result):
    """Return the code of the reason for which the call was refused, or None."""
    return (result.meta or {}).get("mcpcenter/refusal")


def get_withheld_outcome(result):
    """Return the true outcome of a call whose result is withheld, and the reason for withholding it."""
    assert get_refusal(result) is None and "refused" not in get_text(result)
    return result.meta["mcpcenter/outcome"], result.meta["mcpcenter/withheld"]["reason"]


@asynccontextmanager
async def connect_client(url, token, protocol_version, auth=None, name="test-host", **options):
    """Yield the SDK's client, connected with this protocol version."""
    async with httpx2.AsyncClient(
        headers=build_auth_header(token), auth=auth, timeout=120, verify=False, trust_env=False
    ) as http:
        transport = streamable_http_client(url, http_client=http, max_sse_event_size=None)
        info = Implementation(name=name, version="1.2")
        mode = "legacy" if protocol_version == SESSION_VERSION else "auto"
        async with Client(transport, mode=mode, client_info=info, cache=None, **options) as client:
            assert client.protocol_version == protocol_version
            yield client


class Host:
    """This wraps the SDK's client for synchronous tests. Any method that is not defined here is the client's own."""

    def __init__(self, portal, client):
        self.portal = portal
        self.client = client

    def __getattr__(self, method):
        return lambda *args, **kwargs: self.portal.call(partial(getattr(self.client, method), *args, **kwargs))

    def names(self):
        """Return the names of the listed tools."""
        return [tool.name for tool in self.list_tools().tools]

    def start(self, tool, /, **arguments):
        """Start a call, and return a future for its result."""
        return self.portal.start_task_soon(self.client.call_tool, tool, arguments)

    def call(self, tool, /, **arguments):
        return self.start(tool, **arguments).result()

    def text(self, tool, /, **arguments):
        """Make a call that must succeed, and return its text."""
        result = self.call(tool, **arguments)
        assert not result.is_error, get_text(result)
        return get_text(result)

    def resume(self, ticket):
        """Continue a held, slow or paged call."""
        return self.call("center_continue", ticket=ticket)


def build_stateless_request(method, params=None, capabilities=None):
    """Return the body and the headers of a request in the stateless protocol version."""
    meta = {
        "io.modelcontextprotocol/protocolVersion": STATELESS_VERSION,
        "io.modelcontextprotocol/clientCapabilities": capabilities or {},
    }
    params = params or {}
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params | {"_meta": params.get("_meta", {}) | meta}}
    name = params.get("name") or params.get("uri")
    headers = {"MCP-Protocol-Version": STATELESS_VERSION, "Mcp-Method": method, "Accept": "application/json"}
    return body, headers | ({"Mcp-Name": name} if name else {})


class CenterClients:
    """This mixin opens clients of a running center. It needs `url`, `portal`, `token` and the exit stack `clients`."""

    def host(self, user=None, protocol_version=STATELESS_VERSION, path="/mcp", token=None, url=None, **options):
        """Connect a host with the given token, or with a new token of the given user."""
        if user and not token:
            token = self.token(user)
        connecting = connect_client((url or self.url) + path, token, protocol_version, **options)
        return Host(self.portal, self.clients.enter_context(self.portal.wrap_async_context_manager(connecting)))

    def http(self, token=None, path=""):
        """Return an HTTP client whose requests go to `path` on the center."""
        options = {"headers": build_auth_header(token), "timeout": 60, "verify": False, "trust_env": False}
        return self.clients.enter_context(httpx2.Client(base_url=self.url + path, **options))

    def api(self, user):
        """Return a client of the REST API with a new API token of this user."""
        return self.http(self.token(user, api=True), "/api/v1")

    def post(self, token, method, params=None, path="/mcp"):
        """Send one stateless MCP request, and return the HTTP response."""
        body, headers = build_stateless_request(method, params)
        return self.http(token).post(path, json=body, headers=headers)

    def approve(self, ticket, *approvers):
        for approver in approvers:
            self.api(approver).post(f"/approvals/{ticket}/approve/").raise_for_status()
