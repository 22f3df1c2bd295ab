"""Records the calls that do not run, or whose results are kept back. A call that runs records itself."""

from dataclasses import replace

from mcpcenter.actions.calls.stale_decisions import StaleDecision
from mcpcenter.calls.call import Call, CallerRejected
from mcpcenter.calls.pipeline import events, respond
from mcpcenter.calls.pipeline.context import CallContext
from mcpcenter.calls.pipeline.recorded_arguments import RecordedArguments, prepare_arguments
from mcpcenter.calls.runtime.core import Runtime
from mcpcenter.models.deferred_calls import ToolNames
from mcpcenter.policy.decision import UNAUTHENTICATED_CODES, Decision, Reason
from mcpcenter.policy.snapshot import Tool
from mcpcenter.policy.types import Json, Outcome
from mcpcenter.queries.policy_snapshot.snapshot import CenterSnapshot


async def refuse(
    runtime: Runtime,
    snapshot: CenterSnapshot,
    call: Call,
    tool: Tool | None,
    decision: Decision,
    arguments: RecordedArguments | None = None,
) -> Json:
    """Record a refusal, and return its answer. Raises `CallerRejected` if the caller's token is no longer valid."""
    await _require_current(runtime, snapshot)
    fields = events.describe_decision(
        snapshot, call, tool, decision, arguments or prepare_arguments(snapshot, call, tool)
    )
    await runtime.refusals.record("call.refused", fields | {"outcome": Outcome.REFUSED})
    runtime.outcome_counts[tool.server.slug if tool else "", Outcome.REFUSED] += 1
    _require_authenticated(decision.reason)
    return respond.refused(call, decision.reason)


async def refuse_decided(runtime: Runtime, context: CallContext, denial: Decision | None = None) -> Json:
    """Refuse a call that has a context, by the policy's decision or by a denial that came up after it."""
    decision = denial or context.decision
    return await refuse(runtime, context.snapshot, context.call, context.tool, decision, context.recorded_arguments)


async def refuse_follow_up(
    runtime: Runtime, snapshot: CenterSnapshot, call: Call, names: ToolNames, tool: Tool | None, decision: Decision
) -> Json:
    """Refuse a request that follows an earlier call, under the name of that call's tool."""
    return await refuse(runtime, snapshot, replace(call, name=names.exposed), tool, decision)


async def record_withheld(
    runtime: Runtime, snapshot: CenterSnapshot, call: Call, names: ToolNames, ticket_id: str, reason: Reason
) -> None:
    """Record that the policy keeps a result from its caller. Raises `CallerRejected` as `refuse` does."""
    await _require_current(runtime, snapshot)
    fields = events.describe_follow_up(snapshot, call, names)
    fields |= {"ticket": ticket_id or None, "reason": reason.code, "details": reason.details}
    await runtime.refusals.record("call.withheld", fields)
    _require_authenticated(reason)


async def _require_current(runtime: Runtime, snapshot: CenterSnapshot) -> None:
    """Raise `StaleDecision` if the policy has changed. No `started` event checks that, and a new grant must count."""
    committed = await runtime.policy.refresh()
    if committed.version != snapshot.version:
        raise StaleDecision


def _require_authenticated(reason: Reason) -> None:
    if reason.code in UNAUTHENTICATED_CODES:
        raise CallerRejected(reason)
