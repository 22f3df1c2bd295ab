"""This stdio MCP server asks for roots in the middle of a completion, and completes with what it was told."""

import json
import sys

COMMAND = [sys.executable, __file__]
SERVER_DESCRIPTION = {
    "capabilities": {"prompts": {}, "completions": {}},
    "serverInfo": {"name": "roots", "version": "1"},
}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def complete():
    send(id="question", method="roots/list")
    reply = json.loads(sys.stdin.readline())
    return {"completion": {"values": ["answered" if "result" in reply else "refused"]}}


HANDLERS = {
    "initialize": lambda: SERVER_DESCRIPTION | {"protocolVersion": "2025-06-18"},
    "prompts/list": lambda: {"prompts": [{"name": "greet", "arguments": [{"name": "who"}]}]},
    "completion/complete": complete,
}

if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if handler := HANDLERS.get(request["method"]):
            send(id=request["id"], result=handler())
        elif "id" in request:
            send(id=request["id"], error={"code": -32601, "message": "Method not found"})
