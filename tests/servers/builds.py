"""This MCP server has results that are hard for a host to pass on whole."""

import json

from mcp.shared.exceptions import MCPError

from tests.servers.shop import Shop, define_tool, text_result

TRACEBACK = (
    "".join(f'  File "C:\\src\\step_{number}.py", line {number}: 构建失败\n' for number in range(700)) + "Failed."
)
QUOTED_ERROR = json.dumps([json.dumps([str(number), "\\", '"']) for number in range(900)])
ERRORS = {"traceback": TRACEBACK, "quoted": QUOTED_ERROR, "protocol": TRACEBACK}
ERROR_CODE = 4711
REPORT = {"build": "build-4711"}


class BuildServer(Shop):
    """This has a tool that fails at length, and a slow one whose result is structured."""

    def __init__(self):
        super().__init__()
        schema = {"type": "object", "properties": {"build": {"type": "string"}}, "required": ["build"]}
        self.tools = {
            "get_error": define_tool("get_error", kind="string"),
            "get_when_open": define_tool("get_when_open") | {"outputSchema": schema},
        }

    async def call(self, context, name, arguments):
        if name == "get_error":
            if arguments["kind"] == "protocol":
                raise MCPError(ERROR_CODE, ERRORS["protocol"])
            return text_result(ERRORS[arguments["kind"]], isError=True)
        await super().call(context, name, arguments)
        return text_result(json.dumps(REPORT), structuredContent=REPORT)
