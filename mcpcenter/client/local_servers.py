"""Starting or reaching a server on this machine."""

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

from mcpcenter.client.account import ClientError, system
from mcpcenter.client.http_client import HttpClient
from mcpcenter.client.jsonrpc_pipes import NO_SUCH_METHOD, JsonRpcPipes, extract_outcome, is_request
from mcpcenter.hosts.config_format import Json

HELLO: Json = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "mcpcenter", "version": "1"}}
MOST_PAGES = 1000


def expand_variables(text: str, environment: Mapping[str, str]) -> str:
    known = {"workspaceFolder": str(Path.cwd()), "userHome": str(Path.home()), **environment}
    return re.sub(r"\$\{(\w+)\}", lambda use: known.get(use[1], use[0]), text)


def resolve_command(command: list[str], environment: Mapping[str, str], on: str) -> list[str]:
    """One definition serves all systems: `npx` is `npx.cmd` on Windows, and `cmd /c` means nothing elsewhere."""
    if [word.lower() for word in command[:2]] == ["cmd", "/c"] and on != "win32":
        command = command[2:]
    suffixes = environment.get("PATHEXT", ".EXE;.CMD").lower().split(";") if on == "win32" else []
    names = [command[0] + suffix for suffix in [*suffixes, ""]]
    if found := next(filter(None, (shutil.which(name, path=environment.get("PATH")) for name in names)), None):
        return [found, *command[1:]]
    raise ClientError(f"{command[0]} is not installed on this machine, or not on the host's PATH.")


class LocalServer:
    def __init__(self, timeout: float) -> None:
        self._timeout, self._numbers = timeout, count(1)
        self._awaited: dict[object, Future[Json]] = {}

    def send(self, message: Json) -> None:
        raise NotImplementedError

    def take(self, message: Json) -> None:
        if is_request(message):
            self.send({"id": message["id"]} | ({"result": {}} if message["method"] == "ping" else NO_SUCH_METHOD))
        elif "method" not in message and (awaited := self._awaited.pop(message.get("id"), None)):
            awaited.set_result(extract_outcome(message))

    def ask(self, method: str, params: Json) -> Json:
        number = next(self._numbers)
        reply = self._awaited[number] = Future()
        try:
            self.send({"id": number, "method": method, "params": params})
            return reply.result(self._timeout)
        except TimeoutError:
            raise ClientError("The local server did not answer in time.") from None
        finally:
            self._awaited.pop(number, None)

    def _result(self, method: str, params: Json) -> Json:
        if "result" not in (reply := self.ask(method, params)):
            raise ClientError(f"The local server refused {method}: {reply.get('error')}")
        return dict(reply["result"])

    def greet(self) -> None:
        self._result("initialize", HELLO)
        self.send({"method": "notifications/initialized"})

    def tools(self) -> list[Json]:
        pages = [self._result("tools/list", {})]
        while (cursor := pages[-1].get("nextCursor")) and len(pages) < MOST_PAGES:
            pages.append(self._result("tools/list", {"cursor": cursor}))
        return [tool for page in pages for tool in page.get("tools", ())]


class HttpServer(LocalServer):
    def __init__(self, web: HttpClient, timeout: float) -> None:
        super().__init__(timeout)
        self._web = web

    def send(self, message: Json) -> None:
        for reply in self._web.messages({"jsonrpc": "2.0"} | message):
            self.take(reply)


class StdioServer(LocalServer):
    def __init__(self, pipes: JsonRpcPipes, timeout: float) -> None:
        super().__init__(timeout)
        self._pipes, self._has_ended = pipes, False
        threading.Thread(target=self._read, daemon=True).start()

    def send(self, message: Json) -> None:
        if self._has_ended:
            raise ClientError("The local server's process ended.")
        self._pipes.send(message)

    def _read(self) -> None:
        for message in self._pipes:
            self.take(message)
        self._has_ended = True
        for awaited in list(self._awaited.values()):
            awaited.set_exception(ClientError("The local server's process ended."))


@contextmanager
def start_server(definition: Json) -> Iterator[LocalServer]:
    if definition["transport"] == "sse":
        raise ClientError("A local server must speak stdio or Streamable HTTP.")
    timeout = definition["timeout"]
    if definition["url"]:
        server: LocalServer = HttpServer(
            HttpClient(definition["url"], definition["headers"], patience=timeout), timeout
        )
        server.greet()
        yield server
        return
    environment = dict(os.environ) | {
        name: expand_variables(value, os.environ) for name, value in definition["env"].items()
    }
    command = resolve_command(
        [expand_variables(word, environment) for word in definition["command"]], environment, system()
    )
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment) as process:
        assert process.stdin and process.stdout
        try:
            server = StdioServer(JsonRpcPipes(process.stdout, process.stdin), timeout)
            server.greet()
            yield server
        finally:
            with suppress(OSError, subprocess.TimeoutExpired):
                process.stdin.close()
                process.wait(2)
            process.kill()
