"""Holds a call that needs approval, and asks its approvers."""

from dataclasses import replace

from mcpcenter.actions.calls.tickets import hold
from mcpcenter.actions.max_pending_requests import TooManyPending
from mcpcenter.calls.client_channel import ClientChannel
from mcpcenter.calls.deferred.ticket_rows import build_ticket
from mcpcenter.calls.deferred.tickets import Tickets
from mcpcenter.calls.pipeline import events
from mcpcenter.calls.pipeline.context import CallContext
from mcpcenter.calls.pipeline.record_refusals import refuse_decided
from mcpcenter.calls.pipeline.result_pages import PagePosition
from mcpcenter.calls.runtime.core import Runtime
from mcpcenter.policy.approvers import deny_if_too_few_approvers
from mcpcenter.policy.decision import ReasonCode, build_denial
from mcpcenter.policy.types import Json
from mcpcenter.queries.policy_snapshot.snapshot import build_facts


async def hold_for_approval(runtime: Runtime, tickets: Tickets, context: CallContext, channel: ClientChannel) -> Json:
    """Request approval, or join an identical request, and wait for it. Refuse a call that could never be approved."""
    snapshot = context.snapshot
    call = context.call
    too_few = deny_if_too_few_approvers(snapshot, context.tool, call.caller.member_id, context.decision, build_facts())
    if too_few:
        return await refuse_decided(runtime, context, too_few)
    new_ticket = build_ticket(context)
    new_ticket.unattended = context.tool.run_when_approved or call.run_when_approved
    terms = replace(snapshot.get_approval_terms(context.tool), approvals=context.decision.approvals)
    try:
        ticket = await runtime.database(
            hold, new_ticket, events.describe_call(context), call.arguments, terms, snapshot
        )
    except TooManyPending:
        return await refuse_decided(
            runtime, context, build_denial(ReasonCode.TOO_MANY_PENDING, most=snapshot.max_pending)
        )
    return await tickets.follow(call, PagePosition(ticket.id), channel, is_repeat=ticket is not new_ticket)
