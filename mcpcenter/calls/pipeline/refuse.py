"""Asking the policy about a call, and turning one away."""

from mcpcenter.actions.stale import Stale
from mcpcenter.calls.call import Call, CallerRejected
from mcpcenter.calls.pipeline import events, respond
from mcpcenter.calls.runtime.core import Runtime
from mcpcenter.policy.decision import UNAUTHENTICATED, Decision
from mcpcenter.policy.snapshot import Tool
from mcpcenter.policy.words import Json, Outcome
from mcpcenter.queries.snapshot import Snapshot


async def refuse(
    runtime: Runtime, snapshot: Snapshot, call: Call, tool: Tool | None, decision: Decision, fields: Json | None = None
) -> Json:
    """Record a refusal, and return its answer. Pass the call's fields if they have been worked out."""
    # No `started` event checks a refusal's snapshot, and a grant made a moment ago must count.
    if (await runtime.watcher.refresh()).version != snapshot.version:
        raise Stale
    fields = (fields or events.call_fields(snapshot, call, tool, decision)) | {"outcome": Outcome.REFUSED}
    await runtime.refusals.record("call.refused", fields)
    runtime.outcomes[tool.server.slug if tool else "", Outcome.REFUSED] += 1
    if decision.reason.code in UNAUTHENTICATED:
        raise CallerRejected(decision.reason)
    return respond.refused(call, decision.reason)
