"""Decides which earlier ticket or run an identical call joins, instead of running again.

A call that needed approval is joined by any of its member's tokens, and any other call only by its own token. A read
is joined only while its result cannot be out of date for that token.
"""

from datetime import datetime, timedelta

from django.db.models import Q
from django.utils.timezone import now

from audit.models import Event
from mcpcenter.actions.calls.state_machine import stop_joining
from mcpcenter.models import Approval, Run, Ticket
from mcpcenter.models.deferred_calls import TIME_TO_COLLECT, OriginalCall
from mcpcenter.models.skills import MAX_STEPS
from mcpcenter.policy.types import Grade, Outcome

FINISHED_READ_WINDOW = timedelta(seconds=30)


def find_joinable_ticket(digest: str, token_id: int | None, *, is_step: bool = False) -> Ticket | None:
    """Return the ticket that a call with this digest joins."""
    may_join = Q(approval__isnull=False)
    if not is_step:  # A skill's run keeps track of its own slow steps.
        may_join |= Q(token=token_id)
    joinable = Ticket.objects.filter(may_join, digest=digest, joinable=True)
    ticket = joinable.select_related("approval").order_by("-created_at").first()
    if ticket is None or ticket.is_overdue:
        return None
    if hasattr(ticket, "approval"):
        return ticket
    is_running = ticket.state == Ticket.State.RUNNING
    finished_at = None if is_running else ticket.finished_at or ticket.created_at
    if ticket.outcome != Outcome.FAILED and not _is_outdated_read(ticket.call, ticket.started or 0, finished_at):
        return ticket
    stop_joining(ticket)
    return None


def find_joinable_run(digest: str, token_id: int | None, *, needs_approval: bool) -> Run | None:
    """Return the run of a skill that a call with this digest joins."""
    for run in Run.objects.filter(digest=digest, joinable=True).order_by("-started"):
        if needs_approval or Approval.objects.filter(ticket__run=run.pk).exists():
            return run
        if run.call.token_id == token_id:
            if not _is_outdated_read(run.call, run.started, _find_idle_since(run), run.pk):
                return run
            stop_joining(run)
    return None


def _find_idle_since(run: Run) -> datetime | None:
    """Return when the run last made progress, or None if it is making some now."""
    ticket = Ticket.objects.filter(pk=run.ticket).first()
    if run.lease or (ticket and ticket.state == Ticket.State.RUNNING):
        return None
    return (ticket and ticket.finished_at) or run.due_at - TIME_TO_COLLECT


def _is_outdated_read(
    call: OriginalCall, started: int, finished_at: datetime | None, run_id: str | None = None
) -> bool:
    """Return whether a call is a read whose result may no longer be true for its token.

    Any other call outdates a finished read. Only a write outdates a running one, so that slow reads can overlap.
    """
    if call.grade is not Grade.LOW:
        return False
    if finished_at and abs(now() - finished_at) > FINISHED_READ_WINDOW:
        return True
    later = Event.objects.filter(actor_id=call.member_id, token_id=call.token_id, seq__gt=started)
    # A write that began earlier counts too, if it ended while the read was under way.
    outdating = Q(kind__in=("call.started", "call.finished")) & ~Q(grade=Grade.LOW)
    if finished_at:
        outdating |= Q(kind__in=("call.started", "call.held", "call.refused"))
    events = later.filter(outdating)[: MAX_STEPS + 1]
    return any(run_id is None or event.record.get("run") != run_id for event in events)
