"""Builds the row of a new ticket from a call's context."""

from datetime import UTC, datetime

import msgspec

from mcpcenter.calls.pipeline import events
from mcpcenter.calls.pipeline.context import CallContext
from mcpcenter.calls.pipeline.running_call import RunningCall
from mcpcenter.models import Ticket

ARGUMENT_FIELDS = ("arguments", "arguments_cut")


def build_ticket(context: CallContext) -> Ticket:
    """Return an unsaved ticket that is bound to the call's member, tool, definition, address and arguments."""
    call = context.call
    fields = {name: value for name, value in events.describe_call(context).items() if name not in ARGUMENT_FIELDS}
    return Ticket(
        member_id=call.caller.member_id,
        token_id=call.caller.token_id,
        tool_id=context.tool.id,
        definition_id=context.tool.definition.fingerprint,
        address=context.tool.server.address,
        digest=context.recorded_arguments.digest,
        run=call.step.run_id if call.step else "",
        record_text=msgspec.json.encode(fields).decode(),
    )


def build_started_ticket(running: RunningCall) -> Ticket:
    """Return an unsaved ticket for a call that has been sent already."""
    ticket = build_ticket(running.context)
    ticket.started = running.started_seq
    ticket.started_at = datetime.fromtimestamp(running.started_at, UTC)
    return ticket
