"""The shop is the MCP server of most tests. It is built on the SDK and, run as a script, speaks stdio."""

import asyncio
import json
import os
import sys

from mcp.server.lowlevel.server import Server
from mcp.server.runner import serve_loop
from mcp.server.sse import SseServerTransport
from mcp.server.stdio import stdio_server
from mcp.shared.exceptions import MCPError

STATELESS_VERSION = "2026-07-28"
TOOLS_PER_PAGE = 3


def define_tool(name, description="A tool.", **properties):
    """Return a tool's definition. Each keyword names a required argument and gives its JSON type."""
    schema = {key: {"type": kind} for key, kind in properties.items()}
    return {
        "name": name,
        "description": description,
        "inputSchema": {"type": "object", "properties": schema, "required": list(schema)},
    }


def text_result(text, **more):
    return {"content": [{"type": "text", "text": str(text)}], **more}


class Shop:
    """This server records what it is asked, and a test can change its tools while it runs."""

    def __init__(self, sessions_only=False):
        self.sessions_only = sessions_only
        self.calls = []  # The params of each `tools/call`.
        self.headers = []  # Those of each HTTP request.
        self.cancelled = []
        self.gate_is_open = False  # Until it is, `get_when_open` waits, and so does a call with the order "slow".
        self.is_stalling = False  # While it is, the tools that only answer "done" wait.
        self.tools = {
            body["name"]: body
            for body in (
                define_tool("echo", text="string"),
                define_tool("get_env"),
                define_tool("get_reply", result="object"),
                define_tool("get_when_open"),
                define_tool("add_note", text="string"),
                define_tool("refund", order="string", amount="number"),
                define_tool("drop_table", table="string"),
                define_tool("unheard_of"),
            )
        }

    def policy(self, **server):
        """Return the tests' usual users and roles, and this server with any further settings."""
        low = dict.fromkeys(["echo", "get_env", "get_reply", "get_when_open"], "low")
        grades = low | {"add_note": "medium", "refund": "high", "drop_table": "critical"}
        users = {name: {} for name in ("dev", "ops1", "ops2", "ops3", "owner", "outsider")}
        return {
            "users": users | {"admin": {"admin": True}, "auditor": {"auditor": True}},
            "servers": {"shop": {"url": self.url, "owner": "owner", "tools": grades} | server},
            "roles": {
                "developer": {"members": ["dev"], "grants": [{"server": "*", "up_to": "low"}]},
                "ops": {
                    "members": ["ops1", "ops2", "ops3"],
                    "grants": [{"server": "*", "up_to": "critical"}],
                    "approves": ["*"],
                },
            },
        }

    def ran(self, name):
        """Return the arguments of each call that this tool has received."""
        return [params.get("arguments") for params in self.calls if params["name"] == name]

    async def call(self, context, name, arguments):
        """Run a tool, and return its result."""
        match name:
            case "echo":
                return text_result(arguments["text"])
            case "get_env":
                return text_result(json.dumps(dict(os.environ)))
            case "get_reply":
                if error := arguments["result"].get("error"):
                    raise MCPError(**error)
                return arguments["result"]
        if name == "get_when_open" or arguments.get("order") == "slow":
            try:
                while not self.gate_is_open:
                    await asyncio.sleep(0.01)
            except asyncio.CancelledError:
                self.cancelled.append(name)
                raise
        while self.is_stalling:
            await asyncio.sleep(0.01)
        return text_result(f"{name} done")

    async def answer(self, context):
        """Return the result of a request, or None to leave the request to the SDK."""
        params = context.params or {}
        if context.method == "tools/list":
            start = int(params.get("cursor", 0))
            tools = list(self.tools.values())
            more = {"nextCursor": str(start + TOOLS_PER_PAGE)} if start + TOOLS_PER_PAGE < len(tools) else {}
            return {"tools": tools[start : start + TOOLS_PER_PAGE], **more}
        if context.method == "tools/call":
            self.calls.append(params)
            return await self.call(context, params["name"], params.get("arguments") or {})
        return None

    async def _intercept(self, context, call_next):
        """Answer before the SDK's handlers do, so that results are sent exactly as they were written."""
        if context.request is not None:
            self.headers.append(dict(context.request.headers))
        if context.method == "server/discover" and self.sessions_only:
            raise MCPError(-32601, "Method not found")
        result = await self.answer(context)
        if result is None:
            return await call_next(context)
        return {"resultType": "complete"} | result if context.protocol_version == STATELESS_VERSION else result

    def handlers(self):
        """Return the options for the SDK's server, which declares a capability for each handler."""
        return {"on_list_tools": self.answer}

    def server(self):
        server = Server("shop", **self.handlers())
        server.middleware[:] = [self._intercept]
        return server

    def http_app(self):
        return self.server().streamable_http_app()

    def sse_app(self):
        server = self.server()
        transport = SseServerTransport("/messages")

        async def app(scope, receive, send):
            if scope["type"] != "http":
                return
            if scope["path"] == "/messages":
                await transport.handle_post_message(scope, receive, send)
            elif scope["method"] == "GET":
                async with transport.connect_sse(scope, receive, send) as streams:
                    await self._serve(server, streams)
            else:
                await send({"type": "http.response.start", "status": 405})
                await send({"type": "http.response.body"})

        return app

    async def serve_stdio(self):
        async with stdio_server() as streams:
            await self._serve(self.server(), streams)

    async def _serve(self, server, streams):
        if self.sessions_only:
            await serve_loop(server, *streams, lifespan_state=None)
        else:
            await server.run(*streams, server.create_initialization_options())


COMMAND = [sys.executable, __file__]

if __name__ == "__main__":
    asyncio.run(Shop("--sessions-only" in sys.argv).serve_stdio())
