"""This stand-in for a model makes the calls that a test gives it, and knows only what its host hands back."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.responses import Response
from starlette.routing import Route

from tests.support.asgi_server import AsgiServer
from tests.support.model_apis import APIS, ToolCall, ToolResult

# Some hosts hand over an error as JSON, in which the quotes are escaped.
NEXT_PAGE = re.compile(r'For the next, call center_continue with \{\\*"ticket\\*": \\*"([0-9a-f-]+)')


@dataclass
class Task:
    """This is one call to make, and what the model received for it: a result for each page."""

    tool: str
    arguments: dict = field(default_factory=dict)
    before: Callable[[], object] = lambda: None
    received: list[ToolResult] = field(default_factory=list)


class ScriptedModel(AsgiServer):
    """This serves every model API on one loopback port, and works through its tasks in one conversation."""

    def __init__(self, tasks):
        routes = [Route(api.path, partial(self._respond, api), methods=["POST"]) for api in APIS]
        super().__init__(lambda: Starlette(routes=routes))
        self._tools = []
        self.is_finished = False
        self._script = self._calls(tasks)
        self._call = None
        self._count = 0
        self._error = None

    def __exit__(self, *error):
        self.stop()
        if self._error:
            raise self._error

    def _calls(self, tasks):
        """Yield each call to make, and be sent its result."""
        for task in tasks:
            task.before()
            result = yield self._new_call(task.tool, task.arguments)
            task.received.append(result)
            while ticket := NEXT_PAGE.search(result.text):
                result = yield self._new_call("center_continue", {"ticket": ticket[1]})
                task.received.append(result)
        self.is_finished = True
        yield None

    def _new_call(self, name, arguments):
        self._count += 1
        tool = self._find_tool(name)
        assert tool, f"The host does not offer {name}."
        return ToolCall(f"call_{self._count}", tool, arguments)

    def _find_tool(self, name):
        """Return the offered tool of this name, before which each host puts a prefix of its own."""
        return next((tool for tool in self._tools if tool.name.endswith(name)), None)

    def _next_call(self, api, request):
        self._tools = api.tools(request)
        if self.is_finished or not self._find_tool("center_continue"):  # A host also asks for titles and the like.
            return None
        if self._call is None:
            self._call = next(self._script)
        elif result := api.results(request).get(self._call.id):
            self._call = self._script.send(result)
        return self._call

    async def _respond(self, api, request):
        body = await request.json()
        try:
            call = await run_in_threadpool(self._next_call, api, body)
        except Exception as error:  # A host would retry a 500 for minutes, so the conversation ends instead.
            self._error = self._error or error
            call = None
        return Response(api.reply(call), media_type="text/event-stream")
