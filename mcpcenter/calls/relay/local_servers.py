"""Sends a call to a local server, by handing it to the member's client, which comes back with the answer."""

import asyncio

import msgspec

from mcpcenter.calls.answers import unwrap
from mcpcenter.calls.relay.progress_and_questions import CallRelay
from mcpcenter.policy.words import Json
from mcpcenter.upstream.errand import Errand
from mcpcenter.upstream.failure import Cause, Failure

ANSWER_KEY = "localAnswer"


class _Error(msgspec.Struct):
    """Is the form that an error from the client must have."""

    code: int
    message: str


class _Answer(msgspec.Struct):
    """Is the form that an answer from the client must have."""

    result: Json | msgspec.UnsetType = msgspec.UNSET
    error: _Error | msgspec.UnsetType = msgspec.UNSET


async def send_to_client(relay: CallRelay, request: Errand, timeout: float) -> Json:
    """Have the client run a request on its local server, and return the result."""
    try:
        async with asyncio.timeout(timeout):
            answer = await relay.queue_question({"run": {"method": request.method, "params": request.params}})
        msgspec.convert(answer, _Answer)
        return unwrap(answer)
    except TimeoutError:
        raise Failure(Cause.TIMEOUT, f"{timeout:g}", reached=True) from None
    except (msgspec.ValidationError, KeyError):
        raise Failure(Cause.DISCONNECTED, "the client got no answer", reached=True) from None
