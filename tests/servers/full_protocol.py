"""This MCP server uses all of the protocol, under the names that the conformance suite expects."""

import asyncio
import json
import sys
from pathlib import Path

from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ResourceUpdated, ToolsListChanged
from mcp.shared.exceptions import MCPError
from mcp.shared.subscriptions import event_to_notification

sys.path.append(str(Path(__file__).parents[2]))
from tests.servers.shop import STATELESS_VERSION, Shop, define_tool, text_result

COMMAND = [sys.executable, __file__]
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
IMAGE = {"type": "image", "data": PIXEL, "mimeType": "image/png"}
AUDIO = {
    "type": "audio",
    "data": "UklGRiQAAABXQVZFZm10IBAAAAABAAEAQB8AAIA+AAACABAAZGF0YQAAAAA=",
    "mimeType": "audio/wav",
}
ROOTS = {"method": "roots/list", "params": {}}
REQUIRED_CAPABILITIES = {
    "elicitation/create": "elicitation",
    "sampling/createMessage": "sampling",
    "roots/list": "roots",
}


def text_part(text):
    return {"type": "text", "text": text}


def resource_part(uri):
    return {"type": "resource", "resource": {"uri": uri, "mimeType": "text/plain", "text": "Embedded."}}


def build_elicitation(**fields):
    schema = {"type": "object", "properties": fields or {"name": {"type": "string"}}}
    return {"method": "elicitation/create", "params": {"message": "Please fill this in.", "requestedSchema": schema}}


def build_sampling(prompt="Say hello."):
    return {
        "method": "sampling/createMessage",
        "params": {"messages": [{"role": "user", "content": text_part(prompt)}], "maxTokens": 50},
    }


TITLED_CHOICES = [{"const": f"value{number}", "title": f"Choice {number}"} for number in (1, 2, 3)]
PLAIN_ENUM = {"type": "string", "enum": ["option1", "option2", "option3"]}
CONTENTS = {
    "test_simple_text": [text_part("Some text.")],
    "test_image_content": [IMAGE],
    "test_audio_content": [AUDIO],
    "test_embedded_resource": [resource_part("test://embedded")],
    "test_multiple_content_types": [text_part("Three kinds:"), IMAGE, resource_part("test://mixed")],
}
# For each tool, what it asks in each round.
QUESTIONS = {
    "test_sampling": [{"reply": build_sampling()}],
    "test_missing_capability": [{"reply": build_sampling()}],
    "test_elicitation": [{"user": build_elicitation(username={"type": "string"}, email={"type": "string"})}],
    "test_streaming_elicitation": [{"user": build_elicitation()}],
    "test_elicitation_sep1034_defaults": [
        {
            "user": build_elicitation(
                name={"type": "string", "default": "John Doe"},
                age={"type": "integer", "default": 30},
                score={"type": "number", "default": 95.5},
                status={"type": "string", "enum": ["active", "inactive", "pending"], "default": "active"},
                verified={"type": "boolean", "default": True},
            )
        }
    ],
    "test_elicitation_sep1330_enums": [
        {
            "user": build_elicitation(
                untitledSingle=PLAIN_ENUM,
                titledSingle={"type": "string", "oneOf": TITLED_CHOICES},
                legacyEnum=PLAIN_ENUM | {"enumNames": ["One", "Two", "Three"]},
                untitledMulti={"type": "array", "items": PLAIN_ENUM},
                titledMulti={"type": "array", "items": {"anyOf": TITLED_CHOICES}},
            )
        }
    ],
    "test_input_required_result_elicitation": [{"user_name": build_elicitation()}],
    "test_input_required_result_sampling": [{"capital_question": build_sampling()}],
    "test_input_required_result_capabilities": [{"reply": build_sampling()}],
    "test_input_required_result_list_roots": [{"client_roots": ROOTS}],
    "test_input_required_result_request_state": [{"confirm": build_elicitation(ok={"type": "boolean"})}],
    "test_input_required_result_tampered_state": [{"confirm": build_elicitation(ok={"type": "boolean"})}],
    "test_input_required_result_multiple_inputs": [
        {"user_name": build_elicitation(), "greeting": build_sampling(), "client_roots": ROOTS}
    ],
    "test_input_required_result_multi_round": [
        {"step1": build_elicitation()},
        {"step2": build_elicitation(color={"type": "string"})},
    ],
    "test_input_required_result_prompt": [{"user_context": build_elicitation(context={"type": "string"})}],
}
PROMPTS = {
    "test_simple_prompt": lambda arguments: [text_part("A simple prompt.")],
    "test_prompt_with_arguments": lambda arguments: [
        text_part(f"arg1='{arguments.get('arg1')}', arg2='{arguments.get('arg2')}'")
    ],
    "test_prompt_with_embedded_resource": lambda arguments: [
        resource_part(arguments["resourceUri"]),
        text_part("Read it."),
    ],
    "test_prompt_with_image": lambda arguments: [IMAGE, text_part("Look at it.")],
    "test_input_required_result_prompt": lambda arguments: [text_part("With context.")],
}
RESOURCES = {
    "test://static-text": {"mimeType": "text/plain", "text": "Static text."},
    "test://static-binary": {"mimeType": "image/png", "blob": PIXEL},
    "test://watched-resource": {"mimeType": "text/plain", "text": "Watched."},
    "docs://secret/plan": {"mimeType": "text/plain", "text": "The plan."},
}
TEMPLATES = ["test://template/{id}/data", "docs://{+path}"]
OTHER_TOOLS = [
    "test_error_handling",
    "test_tool_with_logging",
    "test_logging_tool",
    "test_tool_with_progress",
    "touch",
    "grow",
]


class FullProtocolServer(Shop):
    """This shop also has resources, prompts, completions, subscriptions and questions for the host."""

    def __init__(self, sessions_only=False):
        super().__init__(sessions_only)
        self.tools |= {name: define_tool(name) for name in (*CONTENTS, *QUESTIONS, *OTHER_TOOLS) if name not in PROMPTS}
        self.bus = InMemorySubscriptionBus()
        self.subscribed = {}

    def handlers(self):
        declared = (
            "on_list_resources",
            "on_list_prompts",
            "on_completion",
            "on_subscribe_resource",
            "on_set_logging_level",
        )
        listening = {"on_subscriptions_listen": ListenHandler(self.bus)}
        return super().handlers() | dict.fromkeys(declared, self.answer) | listening

    async def answer(self, context):
        params = context.params or {}
        match context.method:
            case "resources/list":
                return {"resources": [{"uri": uri, "name": uri, "description": "A resource."} for uri in RESOURCES]}
            case "resources/templates/list":
                return {"resourceTemplates": [{"uriTemplate": uri, "name": uri} for uri in TEMPLATES]}
            case "prompts/list":
                return {"prompts": [{"name": name, "description": "A prompt."} for name in PROMPTS]}
            case "resources/read":
                content = RESOURCES.get(params["uri"], {"text": f"Read {params['uri']}"})
                return {"contents": [{"uri": params["uri"]} | content]}
            case "prompts/get":
                answers = await self.ask(context, QUESTIONS.get(params["name"], []))
                parts = PROMPTS[params["name"]](params.get("arguments") or {})
                if "resultType" in answers:
                    return answers
                return {"messages": [{"role": "user", "content": part} for part in parts]}
            case "completion/complete":
                return {"completion": {"values": [params["ref"].get("name") or params["ref"]["uri"]], "hasMore": False}}
            case "resources/subscribe":
                self.subscribed[params["uri"]] = context.session
                return {}
            case "resources/unsubscribe":
                del self.subscribed[params["uri"]]
                return {}
            case "logging/setLevel":
                return {}
        return await super().answer(context)

    async def ask(self, context, rounds):
        """Put each round of questions to the host, and return the answers of the last.

        In the stateless protocol version, return the result that asks for the next round while one is left.
        """
        declared = context.session.client_capabilities
        for request in (request for requests in rounds for request in requests.values()):
            need = REQUIRED_CAPABILITIES[request["method"]]
            if getattr(declared, need, None) is None:
                raise MCPError(-32021, f"This needs {need}.", {"requiredCapabilities": {need: {}}})
        answers = {}
        if context.protocol_version != STATELESS_VERSION:
            for requests in rounds:
                send = context.session._request_outbound.send_raw_request
                answers = {key: await send(request["method"], request["params"]) for key, request in requests.items()}
        elif rounds:
            done = int(context.params.get("requestState", 0))
            answers = context.params.get("inputResponses") or {}
            if rounds[done].keys() <= answers.keys():
                done += 1
            if done < len(rounds):
                return {"resultType": "input_required", "inputRequests": rounds[done], "requestState": str(done)}
        return answers

    async def announce(self, event, session):
        """Tell listeners of a change, in either protocol version."""
        await self.bus.publish(event)
        if session and session.protocol_version != STATELESS_VERSION:
            await session.send_notification(event_to_notification(event, {}))

    async def call(self, context, name, arguments):
        if name in CONTENTS:
            return {"content": CONTENTS[name]}
        if name in QUESTIONS:
            answers = await self.ask(context, QUESTIONS[name])
            if "resultType" in answers:
                return answers
            return text_result(f"state-ok {json.dumps(answers, ensure_ascii=False)}")
        match name:
            case "test_error_handling":
                return text_result("This always fails.", isError=True)
            case "test_tool_with_logging" | "test_logging_tool":
                for level in ("info", "info", "error"):
                    await context.session.send_log_message(level, f"At {level}.", related_request_id=context.request_id)
                    await asyncio.sleep(0.02)
            case "test_tool_with_progress":
                for progress in (0, 50, 100):
                    await context.session.report_progress(progress, 100)
                    await asyncio.sleep(0.02)
            case "touch":
                await self.announce(ResourceUpdated(arguments["uri"]), self.subscribed.get(arguments["uri"]))
            case "grow":
                self.tools["get_grown"] = define_tool("get_grown")
                await self.announce(ToolsListChanged(), context.session)
        return await super().call(context, name, arguments)


if __name__ == "__main__":
    asyncio.run(FullProtocolServer("--sessions-only" in sys.argv).serve_stdio())
