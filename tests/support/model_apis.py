"""These classes speak four model APIs, as far as a host needs to offer tools, run one and hand back its result.

In each, `tools` reads the tools that a request offers, and `results` reads its tool results by call id. `reply` returns
the event stream that makes a call or, given None, ends the conversation.
"""

import json
from dataclasses import dataclass

FINAL_ANSWER = "Done."


@dataclass(frozen=True)
class Tool:
    """This is a tool under the name by which a host offers it to its model."""

    name: str
    namespace: str | None = None


@dataclass(frozen=True)
class ToolCall:
    """This is a call that the model asks its host to make."""

    id: str
    tool: Tool
    arguments: dict


@dataclass(frozen=True)
class ToolResult:
    """This is what a host handed the model. `is_error` is None where the API has no such mark."""

    parts: list[str]
    is_error: bool | None = None

    @property
    def text(self):
        return "".join(self.parts)


def list_text_parts(content):
    return [content] if isinstance(content, str) else [part["text"] for part in content if "text" in part]


def format_event_stream(events):
    stream = ""
    for event in events:
        if "type" in event:
            stream += f"event: {event['type']}\n"
        stream += f"data: {json.dumps(event)}\n\n"
    return stream


class AnthropicMessages:
    """This speaks Anthropic's Messages API."""

    path = "/v1/messages"

    def tools(self, request):
        return [Tool(tool["name"]) for tool in request.get("tools", ())]

    def results(self, request):
        contents = [message["content"] for message in request["messages"] if isinstance(message["content"], list)]
        return {
            block["tool_use_id"]: ToolResult(list_text_parts(block["content"]), block.get("is_error", False))
            for content in contents
            for block in content
            if block["type"] == "tool_result"
        }

    def reply(self, call):
        if call:
            block = {"type": "tool_use", "id": call.id, "name": call.tool.name, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(call.arguments)}
        else:
            block = {"type": "text", "text": ""}
            delta = {"type": "text_delta", "text": FINAL_ANSWER}
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"type": "message", "role": "assistant", "model": "scripted", "content": [], "usage": usage}
        return format_event_stream(
            [
                {"type": "message_start", "message": message | {"id": f"msg_{call.id if call else 'final'}"}},
                {"type": "content_block_start", "index": 0, "content_block": block},
                {"type": "content_block_delta", "index": 0, "delta": delta},
                {"type": "content_block_stop", "index": 0},
                {"type": "message_delta", "delta": {"stop_reason": "tool_use" if call else "end_turn"}, "usage": usage},
                {"type": "message_stop"},
            ]
        )


class OpenAiResponses:
    """This speaks OpenAI's Responses API."""

    path = "/v1/responses"

    def tools(self, request):
        tools = request.get("tools", ())
        plain = [Tool(tool["name"]) for tool in tools if tool["type"] == "function"]
        namespaces = [tool for tool in tools if tool["type"] == "namespace"]
        return plain + [
            Tool(tool["name"], namespace["name"]) for namespace in namespaces for tool in namespace["tools"]
        ]

    def results(self, request):
        outputs = [item for item in request["input"] if item.get("type") == "function_call_output"]
        return {item["call_id"]: ToolResult(list_text_parts(item["output"])) for item in outputs}

    def reply(self, call):
        if call:
            item = {"type": "function_call", "call_id": call.id, "arguments": json.dumps(call.arguments)}
            item |= {"name": call.tool.name, "namespace": call.tool.namespace}
        else:
            item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": FINAL_ANSWER}]}
        response = {"id": f"resp_{call.id if call else 'final'}"}
        return format_event_stream(
            [
                {"type": "response.created", "response": response},
                {"type": "response.output_item.done", "output_index": 0, "item": item},
                {"type": "response.completed", "response": response},
            ]
        )


class OpenAiChat:
    """This speaks OpenAI's Chat Completions API."""

    path = "/v1/chat/completions"

    def tools(self, request):
        return [Tool(tool["function"]["name"]) for tool in request.get("tools", ())]

    def results(self, request):
        outputs = [message for message in request["messages"] if message["role"] == "tool"]
        return {message["tool_call_id"]: ToolResult(list_text_parts(message["content"])) for message in outputs}

    def reply(self, call):
        if call:
            function = {"name": call.tool.name, "arguments": json.dumps(call.arguments)}
            delta = {"tool_calls": [{"index": 0, "id": call.id, "type": "function", "function": function}]}
        else:
            delta = {"content": FINAL_ANSWER}
        choices = [
            {"index": 0, "delta": {"role": "assistant"} | delta, "finish_reason": None},
            {"index": 0, "delta": {}, "finish_reason": "tool_calls" if call else "stop"},
        ]
        chunk = {"id": "chat", "object": "chat.completion.chunk", "created": 1, "model": "scripted"}
        return format_event_stream(chunk | {"choices": [choice]} for choice in choices) + "data: [DONE]\n\n"


class Gemini:
    """This speaks Google's Gemini API."""

    path = "/v1beta/models/{model}:streamGenerateContent"

    def tools(self, request):
        groups = request.get("tools", ())
        return [Tool(tool["name"]) for group in groups for tool in group.get("functionDeclarations", ())]

    def results(self, request):
        parts = [part for content in request["contents"] for part in content["parts"]]
        responses = [part["functionResponse"] for part in parts if "functionResponse" in part]
        return {
            each["id"]: ToolResult(list(each["response"].values()), "error" in each["response"]) for each in responses
        }

    def reply(self, call):
        if call:
            part = {"functionCall": {"id": call.id, "name": call.tool.name, "args": call.arguments}}
        else:
            part = {"text": FINAL_ANSWER}
        return format_event_stream(
            [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}]
        )


APIS = (AnthropicMessages(), OpenAiResponses(), OpenAiChat(), Gemini())
