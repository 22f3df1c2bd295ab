"""This stdio MCP server misbehaves on request. It does not use the SDK, which would not let it."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

MISBEHAVING_SERVER = [sys.executable, __file__]
remembered = []
output_lock = threading.Lock()


def write(text):
    with output_lock:
        sys.stdout.write(text)
        sys.stdout.flush()


def flood(line, seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        write(line * 100)


def leave_a_child():
    """Start a child that ignores SIGTERM."""
    subprocess.Popen(["sleep", "600"], preexec_fn=lambda: signal.signal(signal.SIGTERM, signal.SIG_IGN))


def crash_once():
    marker = Path.home() / "crashed"
    if not marker.exists():
        marker.touch()
        os._exit(1)


def wait_for_file(path):
    while not Path(path).exists():
        time.sleep(0.01)
    return []


def freeze():
    """Stop answering anything, pings included."""
    output_lock.acquire()
    time.sleep(600)


LOG_MESSAGE = json.dumps(
    {"jsonrpc": "2.0", "method": "notifications/message", "params": {"level": "info", "data": "x"}}
)
TOOLS = {
    "echo": lambda text: text,
    "remember": lambda text: remembered.append(text),
    "recall": lambda: remembered,
    "sleep": lambda seconds: time.sleep(seconds),
    "wait_for": wait_for_file,
    "freeze": freeze,
    "crash": lambda: os._exit(1),
    "crash_once": crash_once,
    "leave_a_child": leave_a_child,
    "print_noise": lambda: write("Listening…\n{half\n\n[1]\n"),
    "print_error": lambda: print("token is", os.environ["TOKEN"], file=sys.stderr, flush=True),
    "flood_noise": lambda seconds: flood("noise\n", seconds),
    "flood_logs": lambda seconds: flood(LOG_MESSAGE + "\n", seconds),
    "endless_line": lambda: flood("x" * 10_000, 60),
    "big": lambda size: "x" * size,
    "brackets": lambda: "[]" * 3_000_000,
    "half_an_emoji": lambda: "\ud83d",
    "read": lambda path: Path(path).read_text(),
    "write": lambda path: Path(path).expanduser().write_text("written"),
    "whoami": lambda: {"uid": os.getuid(), "processes": [entry for entry in os.listdir("/proc") if entry.isdecimal()]},  # noqa: PTH208
    "allocate": lambda mib: len(bytearray(mib << 20)),
}


def call_tool(params):
    try:
        value = TOOLS[params["name"]](**params.get("arguments", {}))
    except (OSError, MemoryError) as error:
        return {"content": [{"type": "text", "text": repr(error)}], "isError": True}
    return {"content": [{"type": "text", "text": value if isinstance(value, str) else json.dumps(value)}]}


def list_tools(params):
    names = [f"tool{number}" for number in range(5001)] if "--too-many" in sys.argv else TOOLS
    page = {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in names]}
    return page | {"nextCursor": params.get("cursor", "") + "x"} if "--endless" in sys.argv else page


def answer(request):
    handlers = {
        "initialize": lambda params: {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "misbehaving", "version": "1"},
        },
        "ping": lambda params: {},
        "tools/list": list_tools,
        "tools/call": call_tool,
    }
    if request["method"] in handlers:
        reply = {"result": handlers[request["method"]](request.get("params", {}))}
    elif "--fragile" in sys.argv:
        os._exit(1)
    else:
        reply = {"error": {"code": -32601, "message": "Method not found"}}
    write(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | reply) + "\n")


if __name__ == "__main__":
    if "--noisy" in sys.argv:
        write("Server started\n")
    for message in map(json.loads, sys.stdin):
        if "id" in message and "method" in message:
            threading.Thread(target=answer, args=[message], daemon=True).start()
