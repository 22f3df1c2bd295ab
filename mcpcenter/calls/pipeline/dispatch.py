"""Starts allowed calls: waits for a slot, records the start, and only then sends the call to its server."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import NamedTuple

from cachetools import TTLCache

from audit.log import Entry
from mcpcenter.actions.calls.limit_usage import OverLimitError
from mcpcenter.calls.auth.upstream_credentials import UpstreamCredentials
from mcpcenter.calls.call import get_connection_owner
from mcpcenter.calls.client_channel import ClientChannel
from mcpcenter.calls.pipeline.concurrency_limits import ConcurrencyLimits
from mcpcenter.calls.pipeline.context import CallContext
from mcpcenter.calls.pipeline.running_call import RunningCall
from mcpcenter.calls.relay.progress_and_questions import Question
from mcpcenter.calls.runtime.connection_pools import ServerPools
from mcpcenter.calls.runtime.core import Runtime
from mcpcenter.calls.runtime.usage_meter import list_quotas
from mcpcenter.policy.decision import Caller
from mcpcenter.policy.limits import Quota
from mcpcenter.policy.types import Grade, Json

MAX_PENDING_QUESTIONS = 100_000
QUESTION_LIFETIME_SECONDS = 3600

# Commits a `call.started` event under a lease, a policy version and rate limits. It returns the event's number, or
# None if another request has started this call.
RecordStart = Callable[[Entry, str, int, Sequence[Quota]], Awaitable[int | None]]


class PendingQuestion(NamedTuple):
    """Holds a question that a stateless host was given, and the call that waits for its answer."""

    running: RunningCall
    question: Question


class Dispatcher:
    """Starts calls, and keeps the questions that their servers have put to stateless hosts."""

    def __init__(self, runtime: Runtime, pools: ServerPools, credentials: UpstreamCredentials) -> None:
        self._runtime = runtime
        self._pools = pools
        self._credentials = credentials
        self._limits = ConcurrencyLimits()
        self._questions: TTLCache[str, PendingQuestion] = TTLCache(MAX_PENDING_QUESTIONS, QUESTION_LIFETIME_SECONDS)

    async def start(
        self, context: CallContext, channel: ClientChannel, record_start: RecordStart | None = None
    ) -> RunningCall | None:
        """Start a call, or return None if its caller left while it was queued or another request has started it.

        Raises `TooManyCalls` if there is no slot for it, and `StaleDecision` if it must be decided again.
        """
        pool = self._pools.get_pool(context.snapshot.endpoints[context.tool.server.slug])
        owner = get_connection_owner(context.call.caller)
        # Built first, so that nothing can fail between the `started` event and the task that writes the closing one.
        running = RunningCall(self._runtime, self._credentials, pool, context, channel)
        await self._limits.acquire(pool, owner, channel.wait_seconds)
        started_seq = None
        try:
            if not channel.disconnected.done():
                started_seq = await self._record_start(running, record_start)
        finally:
            if started_seq is None:
                self._limits.release(pool, owner)
        if started_seq is None:
            return None
        running.start(started_seq, release_slot=partial(self._limits.release, pool, owner))
        return running

    async def _record_start(self, running: RunningCall, record_start: RecordStart | None) -> int | None:
        lease_id = self._runtime.leases.current_id
        context = running.context
        entry = Entry("call.started", running.event_fields | {"lease": lease_id})
        counts = list_quotas(context.snapshot, context.call.caller, context.tool, budgets=False)
        try:
            if record_start:
                return await record_start(entry, lease_id, context.snapshot.version, counts)
            return await self._runtime.audit.append(entry, context.snapshot.version, counts)
        except OverLimitError as error:
            self._runtime.usage.usage.update(error.usage)  # So that the call is denied when it is decided again.
            raise

    async def wait(self, running: RunningCall, channel: ClientChannel) -> Json | None:
        """Wait for a call as long as its caller can. Return an `input_required` answer if the host must be asked."""
        question = await running.wait(channel)
        if question is None:
            return None
        self._questions[question.id] = PendingQuestion(running, question)
        result: Json = {"resultType": "input_required", "inputRequests": question.requests, "requestState": question.id}
        tool = running.context.tool
        if tool.server.local:  # The client decides by this which repeated calls join a slow one.
            result["_meta"] = {"mcpcenter/is_read": tool.grade is Grade.LOW}
        return {"result": result}

    def find_question(self, question_id: str, caller: Caller) -> PendingQuestion | None:
        """Return the question with this id, if it was put to this caller."""
        pending = self._questions.get(question_id)
        return pending if pending and pending.running.context.call.caller == caller else None

    def answer_question(self, pending: PendingQuestion, answers: Json) -> None:
        """Give a host's answers to the call that waits for them."""
        self._questions.pop(pending.question.id, None)
        if not pending.question.answers.done():
            pending.question.answers.set_result(answers)

    def cancel_calls_with_questions(self) -> None:
        """Cancel the calls that wait for a stateless host, which cannot answer once this process stops listening."""
        for pending in self._questions.values():
            pending.running.cancel()
