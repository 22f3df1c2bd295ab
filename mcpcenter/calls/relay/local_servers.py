"""Dispatch to a local server: the call is handed to the member's client, which comes back with the answer."""

import asyncio

import msgspec

from mcpcenter.calls.pipeline import respond
from mcpcenter.calls.relay.progress_and_questions import Attendance
from mcpcenter.policy.words import Json
from mcpcenter.upstream.errand import Errand
from mcpcenter.upstream.failure import Cause, Failure

ANSWER_KEY = "localAnswer"


class _Error(msgspec.Struct):
    code: int
    message: str


class _Answer(msgspec.Struct):
    result: Json | msgspec.UnsetType = msgspec.UNSET
    error: _Error | msgspec.UnsetType = msgspec.UNSET


async def request(attendance: Attendance, errand: Errand, seconds: float) -> Json:
    try:
        async with asyncio.timeout(seconds):
            answer = await attendance.hand_over({"run": {"method": errand.method, "params": errand.params}})
        msgspec.convert(answer, _Answer)
        return respond.unwrap(answer)
    except TimeoutError:
        raise Failure(Cause.TIMEOUT, f"{seconds:g}", reached=True) from None
    except (msgspec.ValidationError, KeyError):
        raise Failure(Cause.DISCONNECTED, "the client got no answer", reached=True) from None
