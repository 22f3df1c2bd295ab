"""Starts or connects to a server on this machine, and sends it requests."""

import os
import re
import shutil
import subprocess
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from mcpcenter.client.errors import ClientError
from mcpcenter.client.http_client import HttpClient
from mcpcenter.client.jsonrpc_pipes import METHOD_NOT_FOUND_REPLY, JsonRpcPipes, extract_outcome, is_request
from mcpcenter.client.private_files import get_system
from mcpcenter.hosts.config_format import Json

SESSION_PROTOCOL_VERSION = "2025-11-25"
CLIENT_INFO = {"name": "mcpcenter", "version": "1"}
MAX_LIST_PAGES = 1000
PROCESS_ENDED_MESSAGE = "The local server's process ended."


class LocalServer:
    """Runs a session with a server on this machine. A subclass supplies the transport."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._request_ids = count(1)
        self._pending: dict[object, Future[Json]] = {}

    def initialize(self) -> None:
        params = {"protocolVersion": SESSION_PROTOCOL_VERSION, "capabilities": {}, "clientInfo": CLIENT_INFO}
        self._request_result("initialize", params)
        self._send({"method": "notifications/initialized"})

    def list_tools(self) -> list[Json]:
        tools: list[Json] = []
        params: Json = {}
        for _ in range(MAX_LIST_PAGES):
            page = self._request_result("tools/list", params)
            tools.extend(page.get("tools", ()))
            if not page.get("nextCursor"):
                break
            params = {"cursor": page["nextCursor"]}
        return tools

    def request(self, method: str, params: Json) -> Json:
        """Return the `result` or `error` of the server's reply. Raise `ClientError` if it gives none."""
        request_id = next(self._request_ids)
        reply: Future[Json] = Future()
        self._pending[request_id] = reply
        try:
            self._send({"id": request_id, "method": method, "params": params})
            return reply.result(self._timeout)
        except TimeoutError:
            raise ClientError("The local server did not answer in time.") from None
        finally:
            self._pending.pop(request_id, None)

    def _request_result(self, method: str, params: Json) -> Json:
        reply = self.request(method, params)
        if "result" not in reply:
            raise ClientError(f"The local server refused {method}: {reply.get('error')}")
        return dict(reply["result"])

    def _send(self, message: Json) -> None:
        raise NotImplementedError

    def _receive(self, message: Json) -> None:
        """Give a reply to the request that waits for it. Of the server's own requests, answer only pings."""
        if is_request(message):
            reply = {"result": {}} if message["method"] == "ping" else METHOD_NOT_FOUND_REPLY
            self._send({"id": message["id"]} | reply)
        elif "method" not in message:
            pending = self._pending.pop(message.get("id"), None)
            if pending:
                pending.set_result(extract_outcome(message))


class HttpServer(LocalServer):
    """Reaches a local server that is already running, over Streamable HTTP."""

    def __init__(self, client: HttpClient, timeout: float) -> None:
        super().__init__(timeout)
        self._client = client

    def _send(self, message: Json) -> None:
        for received in self._client.stream({"jsonrpc": "2.0"} | message):
            self._receive(received)


class StdioServer(LocalServer):
    """Talks to a local server's process that the client has started."""

    def __init__(self, pipes: JsonRpcPipes, timeout: float) -> None:
        super().__init__(timeout)
        self._pipes = pipes
        self._has_ended = False
        threading.Thread(target=self._read_messages, daemon=True).start()

    def _send(self, message: Json) -> None:
        if self._has_ended:
            raise ClientError(PROCESS_ENDED_MESSAGE)
        self._pipes.send(message)

    def _read_messages(self) -> None:
        for message in self._pipes:
            self._receive(message)
        self._has_ended = True
        for pending in list(self._pending.values()):
            pending.set_exception(ClientError(PROCESS_ENDED_MESSAGE))


@contextmanager
def start_server(definition: Json) -> Iterator[LocalServer]:
    """Yield an initialized session with the server that the center has defined. End its process afterwards."""
    if definition["transport"] == "sse":
        raise ClientError("A local server must speak stdio or Streamable HTTP.")
    timeout = definition["timeout"]
    if definition["url"]:
        server: LocalServer = HttpServer(HttpClient(definition["url"], definition["headers"], timeout=timeout), timeout)
        server.initialize()
        yield server
        return
    server_env = {name: expand_variables(value, os.environ) for name, value in definition["env"].items()}
    environment = dict(os.environ) | server_env
    words = [expand_variables(word, environment) for word in definition["command"]]
    command = resolve_command(words, environment, get_system())
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment) as process:
        assert process.stdin and process.stdout
        try:
            server = StdioServer(JsonRpcPipes(process.stdout, process.stdin), timeout)
            server.initialize()
            yield server
        finally:
            with suppress(OSError, subprocess.TimeoutExpired):
                process.stdin.close()
                process.wait(2)
            process.kill()


def expand_variables(text: str, environment: Mapping[str, str]) -> str:
    """Replace each `${NAME}` that names a variable, `workspaceFolder` or `userHome`, and leave any other as it is."""
    values = {"workspaceFolder": str(Path.cwd()), "userHome": str(Path.home()), **environment}
    return re.sub(r"\$\{(\w+)\}", lambda variable: values.get(variable[1], variable[0]), text)


def resolve_command(command: list[str], environment: Mapping[str, str], system: str) -> list[str]:
    """Return the command with the full path of its program on this system.

    One definition serves all systems: `npx` is `npx.cmd` on Windows, and `cmd /c` is dropped elsewhere.
    """
    suffixes = []
    if system == "win32":
        suffixes = environment.get("PATHEXT", ".EXE;.CMD").lower().split(";")
    elif [word.lower() for word in command[:2]] == ["cmd", "/c"]:
        command = command[2:]
    for suffix in [*suffixes, ""]:
        if program := shutil.which(command[0] + suffix, path=environment.get("PATH")):
            return [program, *command[1:]]
    raise ClientError(f"{command[0]} is not installed on this machine, or not on the host's PATH.")
