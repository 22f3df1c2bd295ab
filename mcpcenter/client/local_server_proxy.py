"""Implements the `run` command. It serves a local server to a host, and the center decides every list and call."""

import threading
from base64 import b64encode

from mcpcenter.client.errors import ClientError
from mcpcenter.client.http_client import HttpClient
from mcpcenter.client.jsonrpc_pipes import INTERNAL_ERROR, METHOD_NOT_FOUND_REPLY, extract_outcome
from mcpcenter.client.local_servers import CLIENT_INFO, SESSION_PROTOCOL_VERSION, LocalServer
from mcpcenter.client.slow_calls import CONTINUE_TOOL, TICKET_PREFIX, LocalCall, SlowCalls, classify_answer
from mcpcenter.hosts.config_format import Json

STATELESS_PROTOCOL_VERSION = "2026-07-28"
TOOL_DIFFERS_MESSAGE = "This machine's version of the tool differs from the reviewed one. Ask the server's owner."
OUTCOME_MESSAGES = {
    "ok": "It ran and succeeded. Do not run it again.",
    "error": "It ran, and ended with an error.",
    "unknown": "It was sent to its server, and its outcome is unknown.",
    "running": "It is still running. Do not start it again.",
}


class LocalServerProxy:
    """Sends each call to the center, and runs on the local server only what the center hands back."""

    def __init__(self, center: HttpClient, server: LocalServer, differing_tools: list[str]) -> None:
        """`differing_tools` names the tools whose definition on this machine is not the reviewed one."""
        self._center = center
        self._server = server
        self._differing_tools = differing_tools
        self._host_info = CLIENT_INFO
        self._slow_calls = SlowCalls()

    def handle(self, message: Json) -> Json | None:
        """Return the `result` or `error` with which to answer a message from the host."""
        params = message.get("params") or {}
        match message.get("method"):
            case "initialize":
                self._host_info = params.get("clientInfo") or self._host_info
                version = min(params["protocolVersion"], SESSION_PROTOCOL_VERSION)
                return {
                    "result": {"capabilities": {"tools": {}}, "serverInfo": CLIENT_INFO, "protocolVersion": version}
                }
            case "ping":
                return {"result": {}}
            case "tools/list":
                return {"result": {"tools": self._list_tools()}}
            case "tools/call":
                try:
                    return self._call_tool({"name": params.get("name"), "arguments": params.get("arguments") or {}})
                except ClientError as error:
                    return _build_text_answer(f"It was refused. {error}")
        return METHOD_NOT_FOUND_REPLY

    def _ask_center(self, method: str, params: Json) -> Json:
        meta = {
            "io.modelcontextprotocol/protocolVersion": STATELESS_PROTOCOL_VERSION,
            "io.modelcontextprotocol/clientCapabilities": {},
            "io.modelcontextprotocol/clientInfo": self._host_info,
        }
        headers = {
            "MCP-Protocol-Version": STATELESS_PROTOCOL_VERSION,
            "Mcp-Method": method,
            "Accept": "application/json",
        }
        if "name" in params:
            encoded_name = b64encode(str(params["name"]).encode()).decode()
            headers["Mcp-Name"] = f"=?base64?{encoded_name}?="
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params | {"_meta": meta}}
        [reply] = self._center.stream(body, headers=headers)
        return extract_outcome(reply)

    def _list_tools(self) -> list[Json]:
        tools = self._ask_center("tools/list", {})["result"]["tools"]
        return [tool for tool in tools if tool["name"] not in self._differing_tools]

    def _call_tool(self, request: Json) -> Json:
        """Continue or join an earlier call, or else start a new one."""
        ticket = request["arguments"].get("ticket") if request["name"] == CONTINUE_TOOL else None
        if call := self._slow_calls.find_by_ticket(ticket):
            return self._resume(call, is_repeat=False)
        if str(ticket).startswith(TICKET_PREFIX):
            explanation = "This client no longer has it. Look under Calls in the console."
            return _build_withheld_answer("unknown", "result_expired", explanation)
        if call := self._slow_calls.find_joinable(request):  # Models retry.
            return self._resume(call, is_repeat=True)
        if request["name"] in self._differing_tools:
            return _build_text_answer(TOOL_DIFFERS_MESSAGE)
        call = self._slow_calls.create_call(request)
        threading.Thread(target=self._run_call, args=[call], daemon=True).start()
        return self._wait_for_answer(call)

    def _resume(self, call: LocalCall, *, is_repeat: bool) -> Json:
        """Wait again for an earlier call, if the center still lets the member use its tool."""
        try:
            tools = self._list_tools()
        except ClientError as error:
            explanation = f"The center cannot be asked whether you may have it. {error}"
            return _build_withheld_answer(call.outcome, "unreachable", explanation)
        tool = next((tool for tool in tools if tool["name"] == call.request["name"]), None)
        if tool is None:
            explanation = "You may no longer use the tool, or its server is stopped."
            return _build_withheld_answer(call.outcome, "not_granted", explanation)
        answer = self._wait_for_answer(call)
        return call.mark_as_replay(answer, keeps_structure="outputSchema" in tool) if is_repeat else answer

    def _wait_for_answer(self, call: LocalCall) -> Json:
        """Return the call's answer or, if that takes too long, a ticket for it."""
        answer = self._slow_calls.wait(call)
        if answer is not None:
            return answer
        text = f'Ticket {call.ticket}: it is still running. Call {CONTINUE_TOOL} with {{"ticket": "{call.ticket}"}}.'
        return _build_text_answer(text, {"mcpcenter/ticket": call.ticket})

    def _run_call(self, call: LocalCall) -> None:
        """Send a call to the center. If it is handed back, run it here, and have the center check the result."""
        local_answer = None
        try:
            answer = self._ask_center("tools/call", call.request)
            result = answer.get("result", {})
            if result.get("resultType") == "input_required":
                call.is_read = bool(result.get("_meta", {}).get("mcpcenter/is_read"))
                local_answer = self._run_locally(**result["inputRequests"]["run"])
                report = {"requestState": result["requestState"], "localAnswer": local_answer}
                answer = self._ask_center("tools/call", call.request | report)
                if answer.get("error", {}).get("data") == {"reason": "no_such_question"}:
                    raise ClientError("The center no longer knows of the call.")
        except ClientError as error:
            if local_answer is None:
                answer = _build_text_answer(f"It was refused, and did not run. {error}")
            else:
                explanation = f"The center could not check it. {error}"
                answer = _build_withheld_answer(classify_answer(local_answer), "unreachable", explanation)
        call.finish(answer)

    def _run_locally(self, method: str, params: Json) -> Json:
        if params["name"] in self._differing_tools:
            return {"error": {"code": INTERNAL_ERROR, "message": TOOL_DIFFERS_MESSAGE}}
        try:
            return self._server.request(method, params)
        except ClientError:
            return {}  # The center records its outcome as unknown, and tells the caller so.


def _build_text_answer(text: str, meta: Json | None = None, *, is_error: bool = True) -> Json:
    return {"result": {"content": [{"type": "text", "text": text}], "isError": is_error, "_meta": meta or {}}}


def _build_withheld_answer(outcome: str, reason: str, explanation: str) -> Json:
    """Return an answer that says what became of a call that has started, and why there is no result."""
    text = f"{OUTCOME_MESSAGES[outcome]} Its result is withheld. {explanation}"
    meta = {"mcpcenter/outcome": outcome, "mcpcenter/withheld": {"reason": reason}}
    return _build_text_answer(text, meta, is_error=outcome != "ok")
