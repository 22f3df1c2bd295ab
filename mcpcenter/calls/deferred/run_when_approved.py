"""Running approved calls that were asked to run without their caller."""

import asyncio
from contextlib import suppress

from mcpcenter.actions.stale import Stale
from mcpcenter.actions.tickets import take_unattended
from mcpcenter.calls import router
from mcpcenter.calls.call import Call, CallerRejected, ClientChannel
from mcpcenter.calls.deferred import ticket_follower
from mcpcenter.calls.language import activate_member_language
from mcpcenter.calls.pipeline.concurrency_limits import MAX_QUEUE_SECONDS
from mcpcenter.calls.pipeline.result_pages import PagePosition
from mcpcenter.calls.runtime.core import POLL_SECONDS, Runtime, repeat
from mcpcenter.calls.skills import steps
from mcpcenter.models import Ticket
from mcpcenter.policy.decision import Caller
from mcpcenter.policy.words import Kind

ORIGIN = ("source", "host", "host_version", "session", "trace_id")
SKILL_SECONDS = 3 * 24 * 3600  # Longer than all of a skill's steps can take.


def keep_running_them(runtime: Runtime) -> asyncio.Task[None]:
    async def start_due() -> None:
        if runtime.watcher.has_unattended:
            for ticket in await runtime.database(take_unattended):
                runtime.start(_run(runtime, ticket))

    return asyncio.create_task(repeat(POLL_SECONDS, start_due))


async def _run(runtime: Runtime, ticket: Ticket) -> None:
    """Try the call, and the rest of its skill, under the token that asked. If refused, it waits for its caller."""
    record = ticket.record
    origin = {key: record[key] for key in ORIGIN if key in record} | {"door": "center"}
    caller = Caller(ticket.member_id, ticket.token_id, record.get("role"), is_local=False)
    activate_member_language(runtime.watcher.snapshot, ticket.member_id)
    call = Call(caller, Kind.TOOL, record["name"], {}, origin)
    line = ClientChannel(SKILL_SECONDS if ticket.run else MAX_QUEUE_SECONDS, approval_seconds=0)
    line.takes_answer = False
    with suppress(CallerRejected), runtime.tenancy.in_use():
        if not ticket.run:
            await ticket_follower.start(runtime, call, ticket.id, line)
            return
        # What the requester chose holds for the skill's later steps too. A tool's own setting holds for that tool.
        tool = runtime.watcher.snapshot.tools_by_id.get(ticket.tool_id or 0)
        call.run_when_approved = not (tool and tool.run_when_approved)
        while True:
            with suppress(Stale):
                await steps.resume(runtime, call, PagePosition(ticket.run), line, router.run)
                return
