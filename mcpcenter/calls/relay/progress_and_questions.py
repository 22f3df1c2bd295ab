"""Joins a running call to whichever request waits for it now."""

import asyncio
import math
import secrets
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from mcp.shared.exceptions import MCPError
from mcp_types import INVALID_REQUEST

from mcpcenter.calls.call import ClientChannel
from mcpcenter.calls.relay import host_capabilities
from mcpcenter.policy.masking import Masker
from mcpcenter.policy.words import Json
from mcpcenter.upstream.endpoint import Endpoint
from mcpcenter.upstream.errand import Relay


@dataclass(slots=True)
class Question:
    requests: Mapping[str, Json]
    answers: asyncio.Future[Json]
    id: str = field(default_factory=lambda: secrets.token_urlsafe(18))


class Attendance(Relay):
    def __init__(self, line: ClientChannel, endpoint: Endpoint, masker: Masker, *, is_aside: bool) -> None:
        # A stateless host is asked by `input_required`, which may answer only a call, a prompt or a read.
        self.capabilities = {} if is_aside and line.stateless else host_capabilities.offered(line, endpoint)
        self.log_level = line.log_level
        self.wants_progress = line.progress_token is not None
        self.asked: set[str] = set()
        self._endpoint = endpoint
        self._masker = masker
        self._line: ClientChannel | None = line
        self._unput: list[Question] = []
        self._stirred: asyncio.Future[None] | None = None

    def notify(self, method: str, params: Json) -> None:
        line = self._line
        if line is None or (method == "notifications/message" and not host_capabilities.wants_log(line, params)):
            return
        if method != "notifications/progress":
            line.notify(method, self._masker.message(params))
        elif line.progress_token is not None:
            line.notify(method, self._masker.message(params) | {"progressToken": line.progress_token})

    async def ask(self, requests: Mapping[str, Json]) -> Json:
        host_capabilities.check_askable(requests, self.capabilities)
        self.asked.update(request["method"] for request in requests.values())
        answers: Json = host_capabilities.screened(
            await self.hand_over(host_capabilities.masked(requests, self._masker)), self._endpoint
        )
        return answers

    def hand_over(self, requests: Mapping[str, Json]) -> asyncio.Future[Json]:
        question = Question(requests, asyncio.get_running_loop().create_future())
        self._unput.append(question)
        self.stir()
        return question.answers

    def stir(self, _cause: object = None) -> None:
        if self._stirred and not self._stirred.done():
            self._stirred.set_result(None)
        self._stirred = None

    def end(self, _cause: object = None) -> None:
        for question in self._unput:
            if not question.answers.done():
                question.answers.set_exception(MCPError(INVALID_REQUEST, "The call has ended."))
        self.stir()

    async def wait(self, line: ClientChannel, work: asyncio.Future[Any], deadline: float) -> Question | None:
        """Until the work ends, the caller leaves or its wait is over. Returns a question for a stateless host."""
        loop, asking = asyncio.get_running_loop(), set[asyncio.Future[Json]]()
        self._line = line
        line.gone.add_done_callback(self.stir)
        try:
            while not work.done() and not line.gone.done():
                while self._unput:
                    question = self._unput.pop(0)
                    if question.answers.done():
                        continue  # Nobody waits for its answer any more.
                    if line.stateless:
                        return question
                    asking.add(_put(question, line))
                    question.answers.add_done_callback(self.stir)
                # A host whose user is answering a question is not about to give up.
                left = math.inf if any(not answers.done() for answers in asking) else deadline - time.monotonic()
                if left <= 0:
                    break
                stirred = self._stirred = self._stirred or loop.create_future()
                timer = loop.call_later(min(left, 3600), self.stir)
                try:
                    await stirred
                finally:
                    timer.cancel()
                if asking and all(answers.done() for answers in asking):
                    asking.clear()
                    deadline = max(deadline, time.monotonic() + line.wait_seconds)
            return None
        finally:
            line.gone.remove_done_callback(self.stir)
            if self._line is line:
                self._line = None


def _put(question: Question, line: ClientChannel) -> asyncio.Future[Json]:
    async def ask() -> None:
        with suppress(asyncio.InvalidStateError):  # The server has stopped waiting.
            try:
                question.answers.set_result(await host_capabilities.ask_each(line, question.requests))
            except MCPError as error:
                question.answers.set_exception(error)

    asking = asyncio.create_task(ask())
    question.answers.add_done_callback(lambda _: asking.cancel())
    return question.answers
