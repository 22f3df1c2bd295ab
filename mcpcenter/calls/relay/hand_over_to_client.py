"""Sends a call to a local server, by handing it to the member's client, which comes back with the answer."""

import asyncio

import msgspec

from mcpcenter.calls.read_answers import unwrap
from mcpcenter.calls.relay.progress_and_questions import CallRelay
from mcpcenter.policy.types import Json
from mcpcenter.upstream.errors import ErrorCause, UpstreamError
from mcpcenter.upstream.request import UpstreamRequest

ANSWER_KEY = "localAnswer"


class _Error(msgspec.Struct):
    """Is the form that an error from the client must have."""

    code: int
    message: str


class _Answer(msgspec.Struct):
    """Is the form that an answer from the client must have."""

    result: Json | msgspec.UnsetType = msgspec.UNSET
    error: _Error | msgspec.UnsetType = msgspec.UNSET


async def send_to_client(relay: CallRelay, request: UpstreamRequest, timeout: float) -> Json:
    """Have the client run a request on its local server, and return the result."""
    try:
        async with asyncio.timeout(timeout):
            answer = await relay.queue_question({"run": {"method": request.method, "params": request.params}})
        msgspec.convert(answer, _Answer)
        return unwrap(answer)
    except TimeoutError:
        raise UpstreamError(ErrorCause.TIMEOUT, f"{timeout:g}", may_have_run=True) from None
    except (msgspec.ValidationError, KeyError):
        raise UpstreamError(ErrorCause.DISCONNECTED, "the client got no answer", may_have_run=True) from None
