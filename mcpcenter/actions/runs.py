"""A run of a skill: begun, taken on by one request at a time, and ended once."""

from django.db.models import QuerySet
from django.utils.timezone import now

from audit.log import Entry, recording
from audit.models import Event
from mcpcenter.actions.stale import recording_under
from mcpcenter.actions.trimming import keep_latest
from mcpcenter.models import Run, Ticket
from mcpcenter.models.tickets import TIME_TO_COLLECT
from mcpcenter.policy.words import Json, Outcome

MOST_KEPT = 200


def begin(run: Run, policy_version: int) -> Run:
    """This one, or an identical one whose end its caller has not heard."""
    with recording_under(policy_version) as log:
        if joined := Run.objects.filter(digest=run.digest, joinable=True).first():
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


def keep(run: Run) -> bool:
    """False if this process was given up for dead, and the run may be another's by now."""
    run.seal()
    with recording():
        ours = Run.objects.filter(pk=run.pk, lease=run.lease, is_done=False)
        return ours.update(sealed=run.sealed, ticket=run.ticket, due_at=now() + TIME_TO_COLLECT) == 1


def let_go(runs: QuerySet[Run]) -> None:
    runs.filter(is_done=False).update(lease="", joinable=True)


def start_of(run: Run, step: str) -> Json | None:
    """No record, no call: so without this event, the step has not run."""
    later = Event.objects.filter(actor_id=run.member_id, seq__gt=run.started, trace_id=run.record["trace_id"])
    started = (event.record for event in later.filter(kind="call.started").order_by("-seq"))
    return next((record for record in started if (record.get("run"), record.get("step")) == (run.pk, step)), None)


def end(run: Run, closing: Json, *, is_told: bool) -> None:
    """A member's oldest answers give way, so a loop cannot fill the disk."""
    with recording() as log:
        if keep(run):
            Run.objects.filter(pk=run.pk).update(is_done=True, lease="", joinable=not is_told)
            log.append(Entry("skill.finished", run.record | closing | {"closes": run.started}))
        keep_latest(Run.objects.filter(member=run.member_id, is_done=True, joinable=False), MOST_KEPT, by="started")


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
