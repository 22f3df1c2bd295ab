"""A call from its `started` event to its closing one. It outlives the request that began it."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from django.db import Error
from mcp.shared.exceptions import MCPError

from audit.log import Entry
from mcpcenter.actions.results import keep_result
from mcpcenter.actions.usage import OverLimit
from mcpcenter.calls.call import Call, ClientChannel, owner_of
from mcpcenter.calls.pipeline import events, respond, withheld_results
from mcpcenter.calls.pipeline import result_pages as pages
from mcpcenter.calls.pipeline.concurrency_limits import Slot
from mcpcenter.calls.pipeline.guard import guard
from mcpcenter.calls.pipeline.result_pages import ResultPage
from mcpcenter.calls.pipeline.upstream_request import errand_for
from mcpcenter.calls.relay import local_servers
from mcpcenter.calls.relay.progress_and_questions import Attendance
from mcpcenter.calls.runtime.core import Runtime
from mcpcenter.calls.runtime.usage_meter import counts_of
from mcpcenter.policy.decision import Code, Reason
from mcpcenter.policy.limits import Count
from mcpcenter.policy.masking import NO_SECRETS
from mcpcenter.policy.snapshot import Tool
from mcpcenter.policy.words import Grade, Json, Kind, Outcome, Progress
from mcpcenter.queries.snapshot import Snapshot
from mcpcenter.upstream.failure import Cause, Failure

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Ending:
    outcome: Outcome
    pages: list[ResultPage]


class Flight:
    task: asyncio.Task[Ending]
    started: int  # The number of its `call.started` event.
    started_at: float

    def __init__(
        self, runtime: Runtime, snapshot: Snapshot, call: Call, tool: Tool, fields: Json, line: ClientChannel
    ) -> None:
        self.call = call
        self.tool = tool
        self.fields = fields
        self._runtime = runtime
        self.snapshot = snapshot
        self._is_step = "run" in fields
        self.page_limit = None if self._is_step else pages.get_page_limit(tool.kind, tool, fields.get("host"))
        self._endpoint = snapshot.endpoints[tool.server.slug]
        self._masker = runtime.logins.masker(snapshot, tool.server.slug, call.caller.member_id)
        self._attendance = Attendance(line, self._endpoint, self._masker, is_aside=bool(call.aside))
        self._slot = Slot(runtime.slots_taken, runtime.pools.of(self._endpoint), owner_of(call.caller))
        self._cancelled = False

    async def take_off(
        self, line: ClientChannel, record_start: Callable[[Json, list[Count]], Awaitable[int | None]]
    ) -> bool:
        """Wait for a slot, record the start, and dispatch. False if the caller left, or another took the ticket."""
        started = None
        try:
            await self._slot.take(line.wait_seconds)
            if not line.gone.done():
                counts = counts_of(self.snapshot, self.call.caller, self.tool, budgets=False)
                started = await record_start(self.fields | {"lease": self._runtime.tenancy.lease.id}, counts)
        except OverLimit as over:
            self._runtime.meter.usage.update(over.usage)
            raise
        finally:
            if started is None:
                self._slot.give_back()
        if started is not None:
            self.started = started
            self.started_at = time.time()
            self.task = self._runtime.start(self._fly())
            self.task.add_done_callback(self._attendance.end)
        return started is not None

    async def attend(self, line: ClientChannel) -> Json | None:
        """Wait for the call as long as the caller can. Returns what to answer a host that must be asked first."""
        # Only a tool's caller can come back with a ticket.
        question = await self._attendance.wait(
            line, self.task, line.deadline if self.tool.kind is Kind.TOOL else math.inf
        )
        if question is None:
            return None
        self._runtime.questions[question.id] = self, question
        result = {"resultType": "input_required", "inputRequests": question.requests, "requestState": question.id}
        if self.tool.server.local:  # The client decides by this which repeated calls join a slow one.
            return {"result": result | {"_meta": {"mcpcenter/is_read": self.tool.grade is Grade.LOW}}}
        return {"result": result}

    def cancel(self) -> None:
        self._cancelled = True
        self._runtime.loop.call_soon(self.task.cancel)  # A task cancelled before its first step would not close.

    async def _fly(self) -> Ending:
        began, cause, is_refused = time.perf_counter(), None, False
        try:
            errand = errand_for(self.call, self.tool, self._endpoint, self.fields, self._attendance)
            if self.tool.server.local:
                result = await local_servers.request(self._attendance, errand, self._endpoint.timeout)
            else:
                result = await self._slot.pool.request(errand)
            outcome, answer = Outcome.ERROR if result.get("isError") else Outcome.OK, {"result": result}
        except MCPError as error:
            outcome, answer = Outcome.ERROR, {"error": error.error.model_dump(exclude_none=True)}
        except (Exception, asyncio.CancelledError) as error:
            failure = _as_failure(error)
            outcome, cause = self._outcome_of(failure), failure.cause
            is_refused = failure.is_expired_credential
            answer = self._answer_for(failure)
        finally:
            self._slot.give_back()
        if is_refused or (self._endpoint.personal and outcome is Outcome.OK):
            logins = self._runtime.logins
            self._runtime.start(logins.note(self._endpoint, self.call.caller.member_id, is_refused=is_refused))
        duration_ms = round((time.perf_counter() - began) * 1000, 2)
        return self._finish(outcome, answer, cause, duration_ms)

    def _answer_for(self, failure: Failure) -> Json:
        """The text is the center's own, so only what the server has put into it is masked."""
        masked = Failure(failure.cause, self._masker.text(failure.detail), reached=failure.reached)
        is_own = self._endpoint.personal and failure.is_expired_credential
        return respond.server_failed(self.tool.kind, self.tool.server.slug, masked, is_own=is_own)

    def _outcome_of(self, failure: Failure) -> Outcome:
        if self._cancelled:
            return Outcome.CANCELLED
        if failure.cause is Cause.TIMEOUT:
            return Outcome.TIMEOUT
        return Outcome.UNKNOWN if failure.reached else Outcome.FAILED

    def _finish(self, outcome: Outcome, answer: Json, cause: Cause | None, duration_ms: float) -> Ending:
        """Guard the answer and record the call's end. The end is recorded whatever becomes of the guards."""
        closing = self.fields | {"closes": self.started, "cause": cause, "duration_ms": duration_ms, "outcome": outcome}
        try:
            guarded = guard(answer, self.tool, NO_SECRETS if cause else self._masker, is_step=self._is_step)
            result_pages = pages.split(guarded.whole, self.page_limit)
            about = guarded.fields
            about["summary"] = events.summary(self.snapshot, guarded.masked, self.call, self.tool, self.fields)
            if len(result_pages) > 1:
                about["pages"] = len(result_pages)
            if self._attendance.asked:
                about["asked"] = sorted(self._attendance.asked)
            entry = Entry("call.finished", closing | about)
            if self.tool.server.keep_results_minutes:
                self._runtime.start(self._keep(guarded.masked))
        except Exception as error:
            # Without its message, which could quote the unmasked result.
            logger.error("The result of %s could not be guarded: %s", self.tool.exposed_name, type(error).__name__)
            entry = Entry("call.finished", closing | {"withheld": Code.GUARD_FAILED})
            progress = Progress.after(outcome) or Progress.UNKNOWN
            told = withheld_results.answer(
                self.call, self.tool, self.tool.exposed_name, progress, Reason(Code.GUARD_FAILED)
            )
            result_pages = [ResultPage(**told)]
        self._runtime.recorder.append_soon(entry)
        self._runtime.outcomes[self.tool.server.slug, outcome] += 1
        return Ending(outcome, result_pages)

    async def _keep(self, answer: Json) -> None:
        with suppress(Error):  # It is a convenience, and not the record.
            await self._runtime.database(keep_result, self.started, answer, self.tool.server.keep_results_minutes)


def _as_failure(error: BaseException) -> Failure:
    if isinstance(error, Failure):
        return error
    if isinstance(error, asyncio.CancelledError):
        return Failure(Cause.DISCONNECTED, "cancelled", reached=True)
    logger.error("A call failed unexpectedly", exc_info=error)
    return Failure(Cause.UNREADABLE, type(error).__name__, reached=True)
