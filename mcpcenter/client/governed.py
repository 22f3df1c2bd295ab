"""`run`: a local server whose every list and call the center decides. The client only carries out what it is handed."""

import secrets
import threading
from base64 import b64encode
from concurrent.futures import Future

from mcpcenter.client.center import STATELESS
from mcpcenter.client.home import Trouble
from mcpcenter.client.pipes import INTERNAL_ERROR, NO_SUCH_METHOD, outcome_of
from mcpcenter.client.servers import HELLO, Server
from mcpcenter.client.web import Web
from mcpcenter.hosts.host import Json

WAIT_SECONDS = 25  # Longer than the center's own wait, and shorter than hosts'.
META = "io.modelcontextprotocol/"
DIFFERS = "This machine's version of the tool differs from the reviewed one. Ask the server's owner."


def _said(text: str) -> Json:
    return {"result": {"content": [{"type": "text", "text": text}], "isError": True}}


class Governed:
    def __init__(self, center: Web, server: Server, differing: list[str]) -> None:
        self._center, self._server, self._differing = center, server, differing
        self._host = HELLO["clientInfo"]
        self._slow: dict[str, tuple[Json, Future[Json]]] = {}

    def handle(self, message: Json) -> Json | None:
        params = message.get("params") or {}
        match message.get("method"):
            case "initialize":
                self._host = params.get("clientInfo") or self._host
                about = {"capabilities": {"tools": {}}, "serverInfo": HELLO["clientInfo"]}
                return {"result": about | {"protocolVersion": min(params["protocolVersion"], HELLO["protocolVersion"])}}
            case "ping":
                return {"result": {}}
            case "tools/list":
                return {"result": {"tools": self._tools()}}
            case "tools/call":
                try:
                    return self._call({"name": params.get("name"), "arguments": params.get("arguments") or {}})
                except Trouble as trouble:
                    return _said(f"It was refused. {trouble}")
        return NO_SUCH_METHOD

    def _ask(self, method: str, params: Json) -> Json:
        meta = {f"{META}protocolVersion": STATELESS, f"{META}clientCapabilities": {}, f"{META}clientInfo": self._host}
        headers = {"MCP-Protocol-Version": STATELESS, "Mcp-Method": method, "Accept": "application/json"}
        if "name" in params:
            headers["Mcp-Name"] = f"=?base64?{b64encode(str(params['name']).encode()).decode()}?="
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params | {"_meta": meta}}
        [reply] = self._center.messages(body, headers=headers)
        return outcome_of(reply)

    def _tools(self) -> list[Json]:
        return [tool for tool in self._ask("tools/list", {})["result"]["tools"] if tool["name"] not in self._differing]

    def _call(self, call: Json) -> Json:
        asked = call["arguments"].get("ticket") if call["name"] == "center_continue" else None
        # Models retry, so an identical call joins one that is still running.
        ticket = next((key for key, (slow, _) in list(self._slow.items()) if slow == call or key == asked), None)
        if ticket:
            call, work = self._slow[ticket]
            if call["name"] not in (tool["name"] for tool in self._tools()):
                return _said("The tool is no longer granted to you, so its result is withheld.")
        elif call["name"] in self._differing:
            return _said(DIFFERS)
        else:
            ticket, work = f"local-{secrets.token_hex(6)}", Future()
            threading.Thread(target=self._see_through, args=(call, work), daemon=True).start()
        try:
            answer = work.result(WAIT_SECONDS)
        except TimeoutError:
            self._slow[ticket] = call, work
            return _said(f'Ticket {ticket}: it is still running. Call center_continue with {{"ticket": "{ticket}"}}.')
        self._slow.pop(ticket, None)
        return answer

    def _see_through(self, call: Json, work: Future[Json]) -> None:
        has_run = False
        try:
            answer = self._ask("tools/call", call)
            if (result := answer.get("result", {})).get("resultType") == "input_required":
                local, has_run = self._run(**result["inputRequests"]["run"]), True
                answer = self._ask("tools/call", call | {"requestState": result["requestState"], "localAnswer": local})
                if answer.get("error", {}).get("data") == {"reason": "no_such_question"}:
                    raise Trouble("The center no longer knows of the call.")
            work.set_result(answer)
        except Trouble as trouble:
            ran = "It ran, but its result is withheld, since the center could not check it."
            work.set_result(_said(f"{ran if has_run else 'It was refused, and did not run.'} {trouble}"))

    def _run(self, method: str, params: Json) -> Json:
        if params["name"] in self._differing:
            return {"error": {"code": INTERNAL_ERROR, "message": DIFFERS}}
        try:
            return self._server.ask(method, params)
        except Trouble:
            return {}  # The center records its outcome as unknown, and tells the caller so.
