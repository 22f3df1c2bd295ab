"""Gives a ticket to a call that finished in time but has more than one page, and stores the further pages."""

from django.db import Error

from mcpcenter.actions.calls import tickets
from mcpcenter.calls.deferred.ticket_rows import build_started_ticket
from mcpcenter.calls.pipeline import result_pages
from mcpcenter.calls.pipeline.running_call import RunningCall
from mcpcenter.calls.runtime.core import Runtime
from mcpcenter.policy.types import Json


async def present_first_page(runtime: Runtime, finished: RunningCall) -> Json:
    """Return the answer of a finished call that has no ticket yet."""
    result = finished.task.result()
    if len(result.pages) == 1:
        return result_pages.present(result.pages[0], "")
    ticket = build_started_ticket(finished)
    try:
        await runtime.database(tickets.create_finished, ticket, result.outcome, result_pages.to_stored(result.pages))
    except Error:  # With nowhere to keep the rest, a long result is better than a lost one.
        return result_pages.present(result_pages.join(result.pages), "")
    return result_pages.present(result.pages[0], ticket.id)
