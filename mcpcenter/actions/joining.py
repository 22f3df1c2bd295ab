"""Which earlier call an identical one joins, instead of running again.

A call that needed approval is joined by any of its member's tokens, and any other call only by its own token. A read
is joined only while its result cannot be out of date for that token.
"""

from datetime import datetime, timedelta

from django.db.models import Q
from django.utils.timezone import now

from audit.log import recording
from audit.models import Event
from mcpcenter.models import Approval, Run, Ticket
from mcpcenter.models.skills import MOST_STEPS
from mcpcenter.models.tickets import TIME_TO_COLLECT
from mcpcenter.policy.words import Grade, Json, Outcome

FINISHED_READ_WINDOW = timedelta(seconds=30)


def find_ticket(digest: str, token_id: int | None, *, is_step: bool = False) -> Ticket | None:
    """Return the ticket that a call with this digest joins. A skill's run keeps track of its own slow steps."""
    own = Q(pk=None) if is_step else Q(token=token_id)
    joinable = Ticket.objects.filter(own | Q(approval__isnull=False), digest=digest, joinable=True)
    ticket = joinable.select_related("approval").order_by("-created_at").first()
    if ticket is None or ticket.is_overdue:
        return None
    if hasattr(ticket, "approval"):
        return ticket
    finished_at = None if ticket.state == Ticket.State.RUNNING else ticket.finished_at or ticket.created_at
    if ticket.outcome != Outcome.FAILED and not _is_outdated_read(ticket.record, ticket.started or 0, finished_at):
        return ticket
    with recording() as log:
        # Those who wait for a running ticket find it among the joinable ones.
        finished = Ticket.objects.filter(pk=ticket.pk).exclude(state=Ticket.State.RUNNING)
        log.tickets_changed |= bool(finished.update(joinable=False))
    return None


def find_run(digest: str, token_id: int | None, *, needs_approval: bool) -> Run | None:
    """Return the run of a skill that a call with this digest joins."""
    for run in Run.objects.filter(digest=digest, joinable=True).order_by("-started"):
        if needs_approval or Approval.objects.filter(ticket__run=run.pk).exists():
            return run
        if run.record["token_id"] == token_id:
            if not _is_outdated_read(run.record, run.started, _idle_since(run), run.pk):
                return run
            Run.objects.filter(pk=run.pk).update(joinable=False)
    return None


def _idle_since(run: Run) -> datetime | None:
    """Return when the run last made progress, or None if it is making some now."""
    ticket = Ticket.objects.filter(pk=run.ticket).first()
    if run.lease or (ticket and ticket.state == Ticket.State.RUNNING):
        return None
    return (ticket and ticket.finished_at) or run.due_at - TIME_TO_COLLECT


def _is_outdated_read(record: Json, started: int, finished_at: datetime | None, run_id: str | None = None) -> bool:
    """Any other call outdates a finished read. Only a write outdates a running one, so slow reads can overlap."""
    if record["grade"] != Grade.LOW:
        return False
    if finished_at and abs(now() - finished_at) > FINISHED_READ_WINDOW:
        return True
    later = Event.objects.filter(actor_id=record["actor_id"], token_id=record["token_id"], seq__gt=started)
    # A write that began earlier counts too, if it ended while the read was under way.
    outdating = Q(kind__in=("call.started", "call.finished")) & ~Q(grade=Grade.LOW)
    if finished_at:
        outdating |= Q(kind__in=("call.started", "call.held", "call.refused"))
    calls = later.filter(outdating)[: MOST_STEPS + 1]
    return any(run_id is None or call.record.get("run") != run_id for call in calls)
