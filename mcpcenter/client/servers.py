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

from mcpcenter.client.home import Trouble, system
from mcpcenter.client.pipes import NO_SUCH_METHOD, Pipes, is_request, outcome_of
from mcpcenter.client.web import Web
from mcpcenter.hosts.host import Json

HELLO: Json = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "mcpcenter", "version": "1"}}
MOST_PAGES = 1000


def filled(text: str, environment: Mapping[str, str]) -> str:
    known = {"workspaceFolder": str(Path.cwd()), "userHome": str(Path.home()), **environment}
    return re.sub(r"\$\{(\w+)\}", lambda use: known.get(use[1], use[0]), text)


def program_for(command: list[str], environment: Mapping[str, str], on: str) -> list[str]:
    """One definition serves all systems: `npx` is `npx.cmd` on Windows, and `cmd /c` means nothing elsewhere."""
    if [word.lower() for word in command[:2]] == ["cmd", "/c"] and on != "win32":
        command = command[2:]
    suffixes = environment.get("PATHEXT", ".EXE;.CMD").lower().split(";") if on == "win32" else []
    names = [command[0] + suffix for suffix in [*suffixes, ""]]
    if found := next(filter(None, (shutil.which(name, path=environment.get("PATH")) for name in names)), None):
        return [found, *command[1:]]
    raise Trouble(f"{command[0]} is not installed on this machine, or not on the host's PATH.")


class Server:
    def __init__(self, timeout: float) -> None:
        self._timeout, self._numbers = timeout, count(1)
        self._awaited: dict[object, Future[Json]] = {}

    def send(self, message: Json) -> None:
        raise NotImplementedError

    def take(self, message: Json) -> None:
        if is_request(message):
            self.send({"id": message["id"]} | ({"result": {}} if message["method"] == "ping" else NO_SUCH_METHOD))
        elif "method" not in message and (awaited := self._awaited.pop(message.get("id"), None)):
            awaited.set_result(outcome_of(message))

    def ask(self, method: str, params: Json) -> Json:
        number = next(self._numbers)
        reply = self._awaited[number] = Future()
        try:
            self.send({"id": number, "method": method, "params": params})
            return reply.result(self._timeout)
        except TimeoutError:
            raise Trouble("The local server did not answer in time.") from None
        finally:
            self._awaited.pop(number, None)

    def _result(self, method: str, params: Json) -> Json:
        if "result" not in (reply := self.ask(method, params)):
            raise Trouble(f"The local server refused {method}: {reply.get('error')}")
        return dict(reply["result"])

    def greet(self) -> None:
        self._result("initialize", HELLO)
        self.send({"method": "notifications/initialized"})

    def tools(self) -> list[Json]:
        pages = [self._result("tools/list", {})]
        while (cursor := pages[-1].get("nextCursor")) and len(pages) < MOST_PAGES:
            pages.append(self._result("tools/list", {"cursor": cursor}))
        return [tool for page in pages for tool in page.get("tools", ())]


class AtUrl(Server):
    def __init__(self, web: Web, timeout: float) -> None:
        super().__init__(timeout)
        self._web = web

    def send(self, message: Json) -> None:
        for reply in self._web.messages({"jsonrpc": "2.0"} | message):
            self.take(reply)


class AsProcess(Server):
    def __init__(self, pipes: Pipes, timeout: float) -> None:
        super().__init__(timeout)
        self._pipes, self._has_ended = pipes, False
        threading.Thread(target=self._read, daemon=True).start()

    def send(self, message: Json) -> None:
        if self._has_ended:
            raise Trouble("The local server's process ended.")
        self._pipes.send(message)

    def _read(self) -> None:
        for message in self._pipes:
            self.take(message)
        self._has_ended = True
        for awaited in list(self._awaited.values()):
            awaited.set_exception(Trouble("The local server's process ended."))


@contextmanager
def started(definition: Json) -> Iterator[Server]:
    if definition["transport"] == "sse":
        raise Trouble("A local server must speak stdio or Streamable HTTP.")
    timeout = definition["timeout"]
    if definition["url"]:
        server: Server = AtUrl(Web(definition["url"], definition["headers"], patience=timeout), timeout)
        server.greet()
        yield server
        return
    environment = dict(os.environ) | {name: filled(value, os.environ) for name, value in definition["env"].items()}
    command = program_for([filled(word, environment) for word in definition["command"]], environment, system())
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment) as process:
        assert process.stdin and process.stdout
        try:
            server = AsProcess(Pipes(process.stdout, process.stdin), timeout)
            server.greet()
            yield server
        finally:
            with suppress(OSError, subprocess.TimeoutExpired):
                process.stdin.close()
                process.wait(2)
            process.kill()
