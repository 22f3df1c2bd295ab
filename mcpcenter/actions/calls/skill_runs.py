"""Takes the runs of skills through the state machine: starts, claims, releases, finishes and expires them."""

from datetime import datetime
from typing import NamedTuple

from django.db.models import QuerySet
from django.utils.timezone import now

from audit.log import Entry
from audit.models import Event
from mcpcenter.actions.calls import repeated_calls, tickets
from mcpcenter.actions.calls.state_machine import Transition, changing, move, select
from mcpcenter.actions.delete_oldest_rows import delete_all_but_latest
from mcpcenter.actions.skip_failing_rows import run_for_each
from mcpcenter.models import Run, Ticket
from mcpcenter.models.deferred_calls import TIME_TO_COLLECT
from mcpcenter.policy.decision import ReasonCode
from mcpcenter.policy.types import Json, Outcome, ReportedOutcome
from mcpcenter.queries.auth.actor import CENTER_ACTOR

MAX_FINISHED_RUNS = 200  # For each member, of the collected ones and again of the uncollected ones.


class OpenStep(NamedTuple):
    """Describes a step that was started, and whose result is not in its run's journal."""

    id: str
    ticket_id: str
    progress: ReportedOutcome | None


def start(run: Run, policy_version: int, needs_approval: bool) -> Run:
    """Store and return this run, or return an earlier one that it joins."""
    with changing(Run, policy_version) as log:
        if joined := repeated_calls.find_joinable_run(run.digest, run.call.token_id, needs_approval=needs_approval):
            return joined
        run.started = log.append(Entry("skill.started", run.record))
        run.due_at = now() + TIME_TO_COLLECT
        run.encrypt_journal()
        run.save(force_insert=True)
    return run


def load(run_id: str, member_id: int) -> Run | None:
    """Return a member's run."""
    return Run.objects.filter(pk=run_id, member=member_id).first()


def claim(run: Run, lease_id: str) -> Run | None:
    """Lease a run that nobody is taking on, and return it as it is stored now. Of all who try, only one gets it."""
    return select(run).get() if move(select(run), Transition.CLAIM, lease=lease_id) else None


def save_progress(run: Run) -> bool:
    """Store a claimed run's journal. Return False if this process has lost its lease, and the run may be another's."""
    run.encrypt_journal()
    with changing(Run):
        still_ours = select(run).filter(lease=run.lease, is_done=False)
        return still_ours.update(sealed=run.sealed, ticket=run.ticket, due_at=now() + TIME_TO_COLLECT) == 1


def release(runs: QuerySet[Run]) -> None:
    """Let the next request take these unfinished runs on, whether it brings their ticket or repeats their call."""
    move(runs, Transition.RELEASE, joinable=True)


def finish(run: Run, event_fields: Json, *, is_collected: bool) -> None:
    """End a claimed run, with these fields in its closing event. `is_collected` says that the caller has its answer."""
    _end(run, Transition.FINISH, event_fields, is_collected=is_collected)


def abandon(runs: QuerySet[Run]) -> None:
    """Delete runs, and record those that had not finished as cancelled."""
    with changing(Run):
        for run in runs:
            if not run.is_done:
                _end(run, Transition.ABANDON, {"outcome": Outcome.CANCELLED}, is_collected=True)
            select(run).delete()


def expire() -> None:
    """Abandon the runs that nobody has come back for. One that waits for a step's ticket lasts as long as that does."""
    open_tickets = Ticket.objects.filter(joinable=True).values("pk")
    overdue = Run.objects.filter(due_at__lte=now(), lease="").exclude(ticket__in=open_tickets)
    run_for_each(overdue.values_list("pk", flat=True), lambda pk: abandon(overdue.filter(pk=pk)))


def find_open_step(run: Run) -> OpenStep | None:
    """Return the run's open step. The log has every start, so a step that is not found there has not run."""
    later = Event.objects.filter(actor_id=run.member_id, seq__gt=run.started, trace_id=run.call.trace_id)
    starts = later.filter(kind="call.started").order_by("-seq")
    started = next((event for event in starts if event.record.get("run") == run.pk), None)
    if started is None or started.record["step"] in run.journal.steps:
        return None
    outcome = Event.objects.filter(closes=started.seq).values_list("outcome", flat=True).first()
    progress = ReportedOutcome.from_outcome(outcome) if outcome else ReportedOutcome.RUNNING
    return OpenStep(started.record["step"], started.ticket or "", progress)


def find_replay_time(run: Run) -> datetime | None:
    """Return when a repeated run began, or None if it waits for approval: repeating it is then the way to run it."""
    if Ticket.objects.filter(pk=run.ticket, state__in=(*Ticket.WAITING, Ticket.State.REFUSED)).exists():
        return None
    return Event.objects.filter(seq=run.started).values_list("at", flat=True).first()


def _end(run: Run, transition: Transition, event_fields: Json, *, is_collected: bool) -> None:
    """End a run, withdraw a step that still waits, and drop the member's oldest answers to spare the disk."""
    with changing(Run) as log:
        if save_progress(run):
            for ticket in Ticket.objects.filter(run=run.pk, state__in=Ticket.WAITING):
                tickets.refuse(ticket, ReasonCode.WITHDRAWN, by=CENTER_ACTOR)
            move(select(run), transition, joinable=not is_collected)
            log.append(Entry("skill.finished", run.record | event_fields | {"closes": run.started}))
        for joinable in (False, True):  # Apart, so that many collected answers push out no uncollected one.
            finished = Run.objects.filter(member=run.member_id, is_done=True, joinable=joinable)
            delete_all_but_latest(finished, MAX_FINISHED_RUNS, by="started")
