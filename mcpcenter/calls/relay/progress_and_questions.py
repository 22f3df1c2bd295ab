"""Relays a running call's progress, log messages and questions to whichever request waits for that call now."""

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

from mcpcenter.calls.client_channel import ClientChannel
from mcpcenter.calls.relay.host_capabilities import get_offered_capabilities, require_capabilities, wants_notification
from mcpcenter.calls.relay.roots import remove_local_roots
from mcpcenter.policy.masks.masker import Masker
from mcpcenter.policy.types import Json
from mcpcenter.upstream.endpoint import Endpoint
from mcpcenter.upstream.request import Relay

MAX_SLEEP_SECONDS = 3600


@dataclass(slots=True)
class Question:
    """Holds a server's requests to a host, such as for elicitation, and the future for the host's answers."""

    requests: Mapping[str, Json]
    answers: asyncio.Future[Json]
    id: str = field(default_factory=lambda: secrets.token_urlsafe(18))


class CallRelay(Relay):
    """Connects one running call to its caller, who may leave and come back on another request."""

    def __init__(self, channel: ClientChannel, endpoint: Endpoint, masker: Masker, *, is_auxiliary: bool) -> None:
        self.capabilities = get_offered_capabilities(channel, endpoint, is_auxiliary=is_auxiliary)
        self.log_level = channel.log_level
        self.wants_progress = channel.progress_token is not None
        self.asked_methods: set[str] = set()
        self._endpoint = endpoint
        self._masker = masker
        self._channel: ClientChannel | None = channel
        self._unsent_questions: list[Question] = []
        self._wakeup: asyncio.Future[None] | None = None

    def notify(self, method: str, params: Json) -> None:
        """Pass a server's notification on, masked, if a caller is waiting and wants it."""
        channel = self._channel
        if channel is None or not wants_notification(channel, method, params):
            return
        if method != "notifications/progress":
            channel.notify(method, self._masker.mask_message(params))
        elif channel.progress_token is not None:
            channel.notify(method, self._masker.mask_message(params) | {"progressToken": channel.progress_token})

    async def ask(self, requests: Mapping[str, Json]) -> Json:
        """Pass a server's requests on to the host, masked, and return the host's answers."""
        require_capabilities(requests, self.capabilities)
        self.asked_methods.update(request["method"] for request in requests.values())
        answers = await self.queue_question(mask_requests(requests, self._masker))
        filtered: Json = remove_local_roots(answers, self._endpoint)
        return filtered

    def queue_question(self, requests: Mapping[str, Json]) -> asyncio.Future[Json]:
        """Queue requests for the caller as they are, and return the future for its answers."""
        question = Question(requests, asyncio.get_running_loop().create_future())
        self._unsent_questions.append(question)
        self._wake()
        return question.answers

    def close(self, _task: object = None) -> None:
        """Fail the questions that were never sent, and wake the caller, because the call has ended."""
        for question in self._unsent_questions:
            if not question.answers.done():
                question.answers.set_exception(MCPError(INVALID_REQUEST, "The call has ended."))
        self._wake()

    async def wait(self, channel: ClientChannel, work: asyncio.Future[Any], deadline: float) -> Question | None:
        """Relay to this channel until the work ends, the caller leaves or the deadline passes.

        A stateless host can be asked only in the response to its request, so its question is returned at once.
        """
        awaited_answers: set[asyncio.Future[Json]] = set()
        self._channel = channel
        channel.disconnected.add_done_callback(self._wake)
        try:
            while not work.done() and not channel.disconnected.done():
                while self._unsent_questions:
                    question = self._unsent_questions.pop(0)
                    if question.answers.done():
                        continue  # Nobody waits for its answer any more.
                    if channel.stateless:
                        return question
                    _send_question(question, channel)
                    awaited_answers.add(question.answers)
                    question.answers.add_done_callback(self._wake)
                # A host whose user is answering a question is not about to give up.
                is_answering = any(not answers.done() for answers in awaited_answers)
                seconds_left = math.inf if is_answering else deadline - time.monotonic()
                if seconds_left <= 0:
                    break
                await self._sleep(seconds_left)
                if awaited_answers and all(answers.done() for answers in awaited_answers):
                    awaited_answers.clear()
                    deadline = max(deadline, time.monotonic() + channel.wait_seconds)
            return None
        finally:
            channel.disconnected.remove_done_callback(self._wake)
            if self._channel is channel:
                self._channel = None

    async def _sleep(self, seconds: float) -> None:
        """Wait for this long, or until `_wake` is called."""
        loop = asyncio.get_running_loop()
        if self._wakeup is None:
            self._wakeup = loop.create_future()
        timer = loop.call_later(min(seconds, MAX_SLEEP_SECONDS), self._wake)
        try:
            await self._wakeup
        finally:
            timer.cancel()

    def _wake(self, _cause: object = None) -> None:
        if self._wakeup and not self._wakeup.done():
            self._wakeup.set_result(None)
        self._wakeup = None


def mask_requests(requests: Mapping[str, Json], masker: Masker) -> Mapping[str, Json]:
    """Return a server's requests to a host with the secrets in them masked."""
    return {key: masker.mask_message(request) for key, request in requests.items()}


async def ask_host(channel: ClientChannel, requests: Mapping[str, Json]) -> Json:
    """Send requests to a host that has a session, and return its answers under the same keys."""
    answers = await asyncio.gather(*map(channel.ask, requests.values()))
    return dict(zip(requests, answers, strict=True))


def _send_question(question: Question, channel: ClientChannel) -> None:
    """Ask the host in a task of its own, which ends when the server stops waiting."""

    async def ask() -> None:
        with suppress(asyncio.InvalidStateError):  # The server has stopped waiting.
            try:
                question.answers.set_result(await ask_host(channel, question.requests))
            except MCPError as error:
                question.answers.set_exception(error)

    asking = asyncio.create_task(ask())
    question.answers.add_done_callback(lambda _: asking.cancel())
