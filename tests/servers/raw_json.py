"""This MCP server sends whatever JSON text a test gives it, which the SDK would not."""

import json

from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

INITIALIZE_RESULT = {
    "protocolVersion": "2025-06-18",
    "capabilities": {"tools": {}},
    "serverInfo": {"name": "s", "version": "1"},
}


class RawJsonServer:
    """This lists `tools` and answers each call with `answer`, over HTTP."""

    def __init__(self, tools):
        self.tools = tools  # Each as JSON text.
        self.answer = '"result":{"content":[]}'
        self.calls = 0

    async def _answer(self, request):
        message = await request.json()
        if "id" not in message:
            return Response(status_code=202)
        self.calls += message["method"] == "tools/call"
        answer = {
            "initialize": f'"result":{json.dumps(INITIALIZE_RESULT)}',
            "tools/list": f'"result":{{"tools":[{",".join(self.tools)}]}}',
            "tools/call": self.answer,
        }.get(message["method"], '"error":{"code":-32601,"message":"Method not found"}')
        return Response(f'{{"jsonrpc":"2.0","id":{json.dumps(message["id"])},{answer}}}', media_type="application/json")

    def app(self):
        return Starlette(routes=[Route("/", self._answer, methods=["POST"])])
