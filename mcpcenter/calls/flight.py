"""A call from its `started` event to its closing one. It outlives the request that began it."""

import asyncio
import logging
import time
from dataclasses import dataclass

import msgspec
from mcp.shared.exceptions import MCPError
from mcp.shared.inbound import mcp_param_headers, x_mcp_header_map

from audit.log import Entry
from mcpcenter.calls import answers, record
from mcpcenter.calls.call import Call, Line
from mcpcenter.calls.runtime import Runtime
from mcpcenter.policy.snapshot import Tool
from mcpcenter.policy.words import Json, Outcome
from mcpcenter.queries.snapshot import Snapshot
from mcpcenter.upstream.failure import Cause, Failure

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Ending:
    outcome: Outcome
    answer: Json


class Flight:
    def __init__(
        self, runtime: Runtime, snapshot: Snapshot, call: Call, tool: Tool, fields: Json, started: int
    ) -> None:
        self.snapshot = snapshot
        self.tool = tool
        self.fields = fields
        self._runtime = runtime
        self._call = call
        self._started = started
        self._cancelled = False
        self._pool = runtime.pool(snapshot.endpoints[tool.server.slug])
        self.task = runtime.start(self._fly())

    async def attend(self, line: Line) -> None:
        """Wait until the call ends, the caller leaves, or the caller's wait is over."""
        timeout = line.deadline - time.monotonic()
        await asyncio.wait((self.task, line.gone), timeout=max(timeout, 0), return_when=asyncio.FIRST_COMPLETED)

    def cancel(self) -> None:
        self._cancelled = True
        self.task.cancel()

    async def _fly(self) -> Ending:
        began, cause = time.perf_counter(), None
        try:
            result = await self._dispatch()
            outcome, answer = Outcome.ERROR if result.get("isError") else Outcome.OK, {"result": result}
        except MCPError as error:
            outcome, answer = Outcome.ERROR, {"error": error.error.model_dump(exclude_none=True)}
        except (Exception, asyncio.CancelledError) as error:
            failure = _as_failure(error)
            outcome, cause = self._outcome_of(failure), failure.cause
            answer = answers.failed(self.tool.kind, self.tool.server.slug, failure)
        return self._finish(outcome, answer, cause, time.perf_counter() - began)

    async def _dispatch(self) -> Json:
        call, tool = self._call, self.tool
        params = call.extras | {"name": tool.name, "arguments": call.arguments}
        headers = {}
        if tool.definition.has_header_arguments:
            headers = mcp_param_headers(x_mcp_header_map(tool.definition.body["inputSchema"]), call.arguments)
        owner = call.caller.token_id or -call.caller.member_id
        return await self._pool.request(owner, "tools/call", params, headers)

    def _outcome_of(self, failure: Failure) -> Outcome:
        if self._cancelled:
            return Outcome.CANCELLED
        if failure.cause is Cause.TIMEOUT:
            return Outcome.TIMEOUT
        return Outcome.UNKNOWN if failure.reached else Outcome.FAILED

    def _finish(self, outcome: Outcome, answer: Json, cause: Cause | None, seconds: float) -> Ending:
        encoded = msgspec.json.encode(answer)
        guarded = self.snapshot.maskers[self.tool.server.slug].value(answer, encoded)
        closing = {
            "closes": self._started,
            "outcome": outcome,
            "cause": cause,
            "duration_ms": round(seconds * 1000, 2),
            "result_size": len(encoded) - len(b'{"result":}'),
            "summary": record.summary(self.snapshot, guarded),
        }
        if guarded is not answer:
            guarded, closing["result_masked"] = answers.with_mask_notice(guarded), True
        self._runtime.recorder.append_soon(Entry("call.finished", self.fields | closing))
        self._runtime.outcomes[self.tool.server.slug, outcome] += 1
        return Ending(outcome, guarded)


def _as_failure(error: BaseException) -> Failure:
    if isinstance(error, Failure):
        return error
    if isinstance(error, asyncio.CancelledError):
        return Failure(Cause.DISCONNECTED, "cancelled", reached=True)
    logger.error("A call failed unexpectedly", exc_info=error)
    return Failure(Cause.UNREADABLE, type(error).__name__, reached=True)
