"""Running approved calls that were asked to run without their caller."""

import asyncio
from contextlib import suppress

from mcpcenter.actions.tickets import take_unattended
from mcpcenter.calls import tickets
from mcpcenter.calls.call import Call, Line, Refusal
from mcpcenter.calls.language import speak_to
from mcpcenter.calls.runtime import POLL_SECONDS, Runtime, repeat
from mcpcenter.calls.slots import LONGEST_QUEUE_SECONDS
from mcpcenter.models import Ticket
from mcpcenter.policy.decision import Caller
from mcpcenter.policy.words import Kind

ORIGIN = ("source", "host", "host_version", "session", "trace_id")


def keep_running_them(runtime: Runtime) -> asyncio.Task[None]:
    async def start_due() -> None:
        if runtime.watcher.has_unattended:
            for ticket in await runtime.database(take_unattended):
                runtime.start(_run(runtime, ticket))

    return asyncio.create_task(repeat(POLL_SECONDS, start_due))


async def _run(runtime: Runtime, ticket: Ticket) -> None:
    """One attempt, under the token that asked. If it is refused, the ticket goes on waiting for its caller."""
    record = ticket.record
    origin = {key: record[key] for key in ORIGIN if key in record} | {"door": "center"}
    caller = Caller(ticket.member_id, ticket.token_id, record.get("role"), is_local=False)
    speak_to(runtime.watcher.snapshot, ticket.member_id)
    with suppress(Refusal), runtime.tenancy.in_use():
        await tickets.start(
            runtime, Call(caller, Kind.TOOL, record["name"], {}, origin), ticket.id, Line(LONGEST_QUEUE_SECONDS, 0)
        )
