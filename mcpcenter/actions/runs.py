"""A run of a skill: begun, taken on by one request at a time, and ended once."""

from datetime import datetime
from typing import NamedTuple

from django.db.models import QuerySet
from django.utils.timezone import now

from audit.log import Entry, recording
from audit.models import Event
from mcpcenter.actions import joining, tickets
from mcpcenter.actions.stale import recording_under
from mcpcenter.actions.trimming import keep_latest
from mcpcenter.models import Run, Ticket
from mcpcenter.models.tickets import TIME_TO_COLLECT
from mcpcenter.policy.decision import Code
from mcpcenter.policy.words import Json, Outcome, Progress
from mcpcenter.queries.actor import CENTER

MOST_KEPT = 200


def begin(run: Run, policy_version: int, needs_approval: bool) -> Run:
    """Store and return this run, or return an earlier one that it joins."""
    with recording_under(policy_version) as log:
        if joined := joining.find_run(run.digest, run.record["token_id"], needs_approval=needs_approval):
            return joined
        run.started, run.due_at = log.append(Entry("skill.started", run.record)), now() + TIME_TO_COLLECT
        run.seal()
        run.save(force_insert=True)
    return run


def load(run_id: str, member_id: int) -> Run | None:
    return Run.objects.filter(pk=run_id, member=member_id).first()


def claim(run: Run, lease: str) -> Run | None:
    unclaimed = Run.objects.filter(pk=run.pk, lease="", is_done=False)
    return Run.objects.get(pk=run.pk) if unclaimed.update(lease=lease) else None


def save_progress(run: Run) -> bool:
    """False if this process was given up for dead, and the run may be another's by now."""
    run.seal()
    with recording():
        ours = Run.objects.filter(pk=run.pk, lease=run.lease, is_done=False)
        return ours.update(sealed=run.sealed, ticket=run.ticket, due_at=now() + TIME_TO_COLLECT) == 1


def let_go(runs: QuerySet[Run]) -> None:
    runs.filter(is_done=False).update(lease="", joinable=True)


class OpenStep(NamedTuple):
    """A step that was started, and whose result is not in its run's journal."""

    id: str
    ticket_id: str
    progress: Progress | None


def open_step(run: Run) -> OpenStep | None:
    """Return the run's open step. The log has every start, so a step that is not found there has not run."""
    later = Event.objects.filter(actor_id=run.member_id, seq__gt=run.started, trace_id=run.record["trace_id"])
    starts = (event for event in later.filter(kind="call.started").order_by("-seq"))
    started = next((event for event in starts if event.record.get("run") == run.pk), None)
    if started is None or started.record["step"] in run.journal.steps:
        return None
    outcome = Event.objects.filter(closes=started.seq).values_list("outcome", flat=True).first()
    progress = Progress.after(outcome) if outcome else Progress.RUNNING
    return OpenStep(started.record["step"], started.ticket or "", progress)


def replayed_since(run: Run) -> datetime | None:
    """Return when a run began, unless it waits for approval: repeating the call is then the way to run it."""
    if Ticket.objects.filter(pk=run.ticket, state__in=(*Ticket.WAITING, Ticket.State.REFUSED)).exists():
        return None
    return Event.objects.filter(seq=run.started).values_list("at", flat=True).first()


def end(run: Run, closing: Json, *, is_told: bool) -> None:
    """End a run, and withdraw a step that still waits. A member's oldest answers give way, to spare the disk."""
    with recording() as log:
        if save_progress(run):
            for ticket in Ticket.objects.filter(run=run.pk, state__in=Ticket.WAITING):
                tickets.refuse(ticket, Code.WITHDRAWN, by=CENTER)
            Run.objects.filter(pk=run.pk).update(is_done=True, lease="", joinable=not is_told)
            log.append(Entry("skill.finished", run.record | closing | {"closes": run.started}))
        for joinable in (False, True):  # Apart, so that many collected answers push out no uncollected one.
            done = Run.objects.filter(member=run.member_id, is_done=True, joinable=joinable)
            keep_latest(done, MOST_KEPT, by="started")


def collect(run: Run, event: Json, policy_version: int) -> None:
    with recording_under(policy_version) as log:
        Run.objects.filter(pk=run.pk).update(joinable=False)
        log.append(Entry("call.collected", event))


def abandon(runs: QuerySet[Run]) -> None:
    with recording():
        for run in runs.filter(is_done=False):
            end(run, {"outcome": Outcome.CANCELLED}, is_told=True)
        runs.delete()


def expire() -> None:
    """One that waits for a step's ticket lasts as long as that does."""
    awaited = Ticket.objects.filter(joinable=True).values("pk")
    if (overdue := Run.objects.filter(due_at__lte=now(), lease="").exclude(ticket__in=awaited)).exists():
        abandon(overdue)
