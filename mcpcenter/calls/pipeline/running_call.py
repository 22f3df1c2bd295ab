"""Runs a call from its `started` event to its closing one: sends it, guards the answer and records the outcome."""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from django.db import Error
from mcp.shared.exceptions import MCPError

from audit.log import Entry
from mcpcenter.actions.audit_log.kept_results import keep_result
from mcpcenter.calls.auth.upstream_credentials import UpstreamCredentials
from mcpcenter.calls.client_channel import ClientChannel
from mcpcenter.calls.pipeline import events, respond, result_pages, withheld_results
from mcpcenter.calls.pipeline.context import CallContext
from mcpcenter.calls.pipeline.guard import guard_answer
from mcpcenter.calls.pipeline.result_pages import ResultPage
from mcpcenter.calls.pipeline.result_summary import summarize
from mcpcenter.calls.pipeline.upstream_request import build_upstream_request
from mcpcenter.calls.relay import hand_over_to_client
from mcpcenter.calls.relay.progress_and_questions import CallRelay, Question
from mcpcenter.calls.runtime.core import Runtime
from mcpcenter.policy.decision import Reason, ReasonCode
from mcpcenter.policy.masks.masker import TOKEN_ONLY_MASKER
from mcpcenter.policy.types import Json, Outcome, ReportedOutcome, ToolKind
from mcpcenter.upstream.connections.pool import ConnectionPool
from mcpcenter.upstream.errors import ErrorCause, UpstreamError

logger = logging.getLogger(__name__)


@dataclass(slots=True)
class CallResult:
    """Holds how a call ended, and its guarded answer in pages."""

    outcome: Outcome
    pages: list[ResultPage]


@dataclass(slots=True)
class _Reply:
    """Holds what came of sending a call, before the guards have seen it."""

    outcome: Outcome
    answer: Json
    failure: UpstreamError | None = None  # Set if the server gave no answer, so that `answer` is the center's own text.


class RunningCall:
    """Runs one call in a task of its own, which outlives the request that began it."""

    task: asyncio.Task[CallResult]
    started_seq: int  # The number of its `call.started` event.
    started_at: float

    def __init__(
        self,
        runtime: Runtime,
        credentials: UpstreamCredentials,
        pool: ConnectionPool,
        context: CallContext,
        channel: ClientChannel,
    ) -> None:
        call = context.call
        self.context = context
        self.event_fields = events.describe_call(context)  # Both of its events have these.
        self._runtime = runtime
        self._credentials = credentials
        self._pool = pool
        self._endpoint = pool.endpoint
        self._masker = credentials.build_masker(context.snapshot, context.tool.server.slug, call.caller.member_id)
        self._relay = CallRelay(channel, self._endpoint, self._masker, is_auxiliary=bool(call.auxiliary_method))
        self._is_cancelled = False

    @property
    def progress(self) -> ReportedOutcome:
        """How far the call has come, for a caller who is not given its result."""
        if not self.task.done():
            return ReportedOutcome.RUNNING
        return ReportedOutcome.from_outcome(self.task.result().outcome) or ReportedOutcome.UNKNOWN

    def start(self, started_seq: int, release_slot: Callable[[], None]) -> None:
        """Send the call, whose start has been recorded. `release_slot` is called once the server is done with it."""
        self.started_seq = started_seq
        self.started_at = time.time()
        self.task = self._runtime.tasks.start(self._run(release_slot))
        self.task.add_done_callback(self._relay.close)

    async def wait(self, channel: ClientChannel) -> Question | None:
        """Wait for the call as long as the caller can. Return a question if a stateless host must answer it first."""
        # Only a tool's caller can come back with a ticket.
        deadline = channel.deadline if self.context.tool.kind is ToolKind.TOOL else math.inf
        return await self._relay.wait(channel, self.task, deadline)

    def cancel(self) -> None:
        """Cancel the call at its server. It still gets its closing event."""
        self._is_cancelled = True
        # A task that is cancelled before its first step never runs, and so would not write that event.
        self.task.get_loop().call_soon(self.task.cancel)

    async def _run(self, release_slot: Callable[[], None]) -> CallResult:
        start_time = time.perf_counter()
        try:
            reply = await self._send()
        finally:
            release_slot()
        self._report_credential_status(reply)
        duration_ms = round((time.perf_counter() - start_time) * 1000, 2)
        return self._finish(reply, duration_ms)

    async def _send(self) -> _Reply:
        try:
            request = build_upstream_request(self.context, self._endpoint, self._relay)
            if self.context.tool.server.local:
                result = await hand_over_to_client.send_to_client(self._relay, request, self._endpoint.timeout)
            else:
                result = await self._pool.request(request)
            return _Reply(Outcome.ERROR if result.get("isError") else Outcome.OK, {"result": result})
        except MCPError as error:
            return _Reply(Outcome.ERROR, {"error": error.error.model_dump(exclude_none=True)})
        except (Exception, asyncio.CancelledError) as error:
            failure = _convert_error(error)
            return _Reply(self._classify_failure(failure), self._explain_failure(failure), failure)

    def _classify_failure(self, failure: UpstreamError) -> Outcome:
        if self._is_cancelled:
            return Outcome.CANCELLED
        if failure.cause is ErrorCause.TIMEOUT:
            return Outcome.TIMEOUT
        return Outcome.UNKNOWN if failure.may_have_run else Outcome.FAILED

    def _explain_failure(self, failure: UpstreamError) -> Json:
        """Return the answer for a failure. The text is the center's own, so only the server's part of it is masked."""
        tool = self.context.tool
        if self._endpoint.has_member_credentials and failure.is_expired_credential:
            return respond.credential_expired(tool.kind, tool.server.slug)
        masked = UpstreamError(failure.cause, self._masker.mask_text(failure.detail), may_have_run=failure.may_have_run)
        return respond.server_failed(tool.kind, tool.server.slug, masked)

    def _report_credential_status(self, reply: _Reply) -> None:
        is_refused = reply.failure is not None and reply.failure.is_expired_credential
        if is_refused or (self._endpoint.has_member_credentials and reply.outcome is Outcome.OK):
            member_id = self.context.call.caller.member_id
            self._runtime.tasks.start(
                self._credentials.record_credential_status(self._endpoint, member_id, is_refused=is_refused)
            )

    def _finish(self, reply: _Reply, duration_ms: float) -> CallResult:
        """Guard the answer and record the call's end. The end is recorded whatever becomes of the guards."""
        tool = self.context.tool
        closing = self.event_fields.copy()
        if self.context.ticket_id:  # A slow call gets its ticket after its start.
            closing["ticket"] = self.context.ticket_id
        closing["closes"] = self.started_seq
        closing["cause"] = reply.failure.cause if reply.failure else None
        closing["duration_ms"] = duration_ms
        closing["outcome"] = reply.outcome
        try:
            pages, result_fields = self._guard(reply)
            entry = Entry("call.finished", closing | result_fields)
        except Exception as error:
            # The error's message is left out, since it could quote the unmasked result.
            logger.error("The result of %s could not be guarded: %s", tool.exposed_name, type(error).__name__)
            entry = Entry("call.finished", closing | {"withheld": ReasonCode.GUARD_FAILED})
            progress = ReportedOutcome.from_outcome(reply.outcome) or ReportedOutcome.UNKNOWN
            reason = Reason(ReasonCode.GUARD_FAILED)
            answer = withheld_results.build_answer(self.context.call, tool, tool.exposed_name, progress, reason)
            pages = [ResultPage(**answer)]
        self._runtime.audit.append_soon(entry)
        self._runtime.outcome_counts[tool.server.slug, reply.outcome] += 1
        return CallResult(reply.outcome, pages)

    def _guard(self, reply: _Reply) -> tuple[list[ResultPage], Json]:
        """Return the guarded answer in pages, and the fields that describe it in the closing event."""
        context = self.context
        masker = TOKEN_ONLY_MASKER if reply.failure else self._masker
        guarded = guard_answer(reply.answer, context.tool, masker, is_step=context.is_step)
        pages = result_pages.split(guarded.for_caller, context.page_limit)
        fields = events.describe_result(guarded.report)
        fields["summary"] = summarize(
            context.snapshot,
            guarded.masked,
            context.tool,
            context.call.arguments,
            has_masked_arguments=context.recorded_arguments.is_masked,
        )
        if len(pages) > 1:
            fields["pages"] = len(pages)
        if self._relay.asked_methods:
            fields["asked"] = sorted(self._relay.asked_methods)
        if context.tool.server.keep_results_minutes:
            self._runtime.tasks.start(self._keep_full_result(guarded.masked))
        return pages, fields

    async def _keep_full_result(self, answer: Json) -> None:
        minutes = self.context.tool.server.keep_results_minutes
        with suppress(Error):  # It is a convenience, and not the record.
            await self._runtime.database(keep_result, self.started_seq, answer, minutes)


def _convert_error(error: BaseException) -> UpstreamError:
    if isinstance(error, UpstreamError):
        return error
    if isinstance(error, asyncio.CancelledError):
        return UpstreamError(ErrorCause.DISCONNECTED, "cancelled", may_have_run=True)
    logger.error("A call failed unexpectedly", exc_info=error)
    return UpstreamError(ErrorCause.UNREADABLE, type(error).__name__, may_have_run=True)
