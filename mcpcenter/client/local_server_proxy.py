"""`run`: a local server whose every list and call the center decides. The client only carries out what it is handed."""

import threading
from base64 import b64encode

from mcpcenter.client.account import ClientError
from mcpcenter.client.http_client import HttpClient
from mcpcenter.client.jsonrpc_pipes import INTERNAL_ERROR, NO_SUCH_METHOD, extract_outcome
from mcpcenter.client.local_servers import HELLO, LocalServer
from mcpcenter.client.login import STATELESS_PROTOCOL_VERSION
from mcpcenter.client.slow_calls import TICKET_PREFIX, LocalCall, SlowCalls, progress_of
from mcpcenter.hosts.config_format import Json

WAIT_SECONDS = 25  # Longer than the center's own wait, and shorter than hosts'.
META = "io.modelcontextprotocol/"
DIFFERS = "This machine's version of the tool differs from the reviewed one. Ask the server's owner."


def _said(text: str, meta: Json | None = None) -> Json:
    return {"result": {"content": [{"type": "text", "text": text}], "isError": True, "_meta": meta or {}}}


def _withheld(progress: str, reason: str, why: str) -> Json:
    """Say what became of a call that has started, and why there is no result."""
    happened = {
        "ok": "It ran and succeeded. Do not run it again.",
        "error": "It ran, and ended with an error.",
        "unknown": "It was sent to its server, and its outcome is unknown.",
        "running": "It is still running. Do not start it again.",
    }[progress]
    meta = {"mcpcenter/outcome": progress, "mcpcenter/withheld": {"reason": reason}}
    return {
        "result": _said(f"{happened} Its result is withheld. {why}", meta)["result"] | {"isError": progress != "ok"}
    }


class LocalServerProxy:
    def __init__(self, center: HttpClient, server: LocalServer, differing: list[str]) -> None:
        self._center, self._server, self._differing = center, server, differing
        self._host = HELLO["clientInfo"]
        self._slow = SlowCalls()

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
                except ClientError as trouble:
                    return _said(f"It was refused. {trouble}")
        return NO_SUCH_METHOD

    def _ask(self, method: str, params: Json) -> Json:
        meta = {
            f"{META}protocolVersion": STATELESS_PROTOCOL_VERSION,
            f"{META}clientCapabilities": {},
            f"{META}clientInfo": self._host,
        }
        headers = {
            "MCP-Protocol-Version": STATELESS_PROTOCOL_VERSION,
            "Mcp-Method": method,
            "Accept": "application/json",
        }
        if "name" in params:
            headers["Mcp-Name"] = f"=?base64?{b64encode(str(params['name']).encode()).decode()}?="
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params | {"_meta": meta}}
        [reply] = self._center.messages(body, headers=headers)
        return extract_outcome(reply)

    def _tools(self) -> list[Json]:
        return [tool for tool in self._ask("tools/list", {})["result"]["tools"] if tool["name"] not in self._differing]

    def _call(self, request: Json) -> Json:
        asked = request["arguments"].get("ticket") if request["name"] == "center_continue" else None
        if call := self._slow.with_ticket(asked):
            return self._return_to(call, is_repeat=False)
        if str(asked).startswith(TICKET_PREFIX):
            return _withheld(
                "unknown", "result_expired", "This client no longer has it. Look under Calls in the console."
            )
        if call := self._slow.joined_by(request):  # Models retry.
            return self._return_to(call, is_repeat=True)
        if request["name"] in self._differing:
            return _said(DIFFERS)
        call = self._slow.begin(request)
        threading.Thread(target=self._see_through, args=[call], daemon=True).start()
        return self._wait_for(call)

    def _return_to(self, call: LocalCall, *, is_repeat: bool) -> Json:
        try:
            tool = next((tool for tool in self._tools() if tool["name"] == call.request["name"]), None)
        except ClientError as trouble:
            return _withheld(
                call.progress, "unreachable", f"The center cannot be asked whether you may have it. {trouble}"
            )
        if tool is None:
            return _withheld(call.progress, "not_granted", "You may no longer use the tool, or its server is stopped.")
        answer = self._wait_for(call)
        return call.as_replay(answer, keeps_structure="outputSchema" in tool) if is_repeat else answer

    def _wait_for(self, call: LocalCall) -> Json:
        try:
            answer = call.answer.result(WAIT_SECONDS)
        except TimeoutError:
            self._slow.keep(call)
            ticket = call.ticket
            text = f'Ticket {ticket}: it is still running. Call center_continue with {{"ticket": "{ticket}"}}.'
            return _said(text, {"mcpcenter/ticket": ticket})
        call.is_collected = True
        return answer

    def _see_through(self, call: LocalCall) -> None:
        local = None
        try:
            answer = self._ask("tools/call", call.request)
            if (result := answer.get("result", {})).get("resultType") == "input_required":
                call.is_read = bool(result.get("_meta", {}).get("mcpcenter/is_read"))
                local = self._run(**result["inputRequests"]["run"])
                told = {"requestState": result["requestState"], "localAnswer": local}
                answer = self._ask("tools/call", call.request | told)
                if answer.get("error", {}).get("data") == {"reason": "no_such_question"}:
                    raise ClientError("The center no longer knows of the call.")
        except ClientError as trouble:
            if local is None:
                answer = _said(f"It was refused, and did not run. {trouble}")
            else:
                answer = _withheld(progress_of(local), "unreachable", f"The center could not check it. {trouble}")
        call.finish(answer)

    def _run(self, method: str, params: Json) -> Json:
        if params["name"] in self._differing:
            return {"error": {"code": INTERNAL_ERROR, "message": DIFFERS}}
        try:
            return self._server.ask(method, params)
        except ClientError:
            return {}  # The center records its outcome as unknown, and tells the caller so.
