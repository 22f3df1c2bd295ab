"""An MCP server on the SDK whose tools a test can change. Run as a script, it speaks stdio."""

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
PAGE = 3


def define_tool(name, description="A tool.", **properties):
    schema = {key: {"type": kind} for key, kind in properties.items()}
    return {
        "name": name,
        "description": description,
        "inputSchema": {"type": "object", "properties": schema, "required": list(schema)},
    }


def text_result(text, **more):
    return {"content": [{"type": "text", "text": str(text)}], **more}


class Shop:
    def __init__(self, sessions_only=False):
        self.sessions_only = sessions_only
        self.calls, self.headers, self.cancelled = [], [], []
        self.gate_is_open = self.is_stalling = False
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
        return [params.get("arguments") for params in self.calls if params["name"] == name]

    async def call(self, context, name, arguments):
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
        params = context.params or {}
        if context.method == "tools/list":
            start, tools = int(params.get("cursor", 0)), list(self.tools.values())
            more = {"nextCursor": str(start + PAGE)} if start + PAGE < len(tools) else {}
            return {"tools": tools[start : start + PAGE], **more}
        if context.method == "tools/call":
            self.calls.append(params)
            return await self.call(context, params["name"], params.get("arguments") or {})
        return None

    async def _intercept(self, context, call_next):
        if context.request is not None:
            self.headers.append(dict(context.request.headers))
        if context.method == "server/discover" and self.sessions_only:
            raise MCPError(-32601, "Method not found")
        if (result := await self.answer(context)) is None:
            return await call_next(context)
        return {"resultType": "complete"} | result if context.protocol_version == STATELESS_VERSION else result

    def handlers(self):
        """The SDK declares a capability for each."""
        return {"on_list_tools": self.answer}

    def server(self):
        server = Server("shop", **self.handlers())
        server.middleware[:] = [self._intercept]
        return server

    def http_app(self):
        return self.server().streamable_http_app()

    def sse_app(self):
        server, transport = self.server(), SseServerTransport("/messages")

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
