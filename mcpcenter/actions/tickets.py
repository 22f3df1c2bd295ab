"""A ticket's life: held, started once, finished and collected, or ended unrun."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from django.db.models import QuerySet
from django.utils.timezone import now

from audit.log import Entry, Recording, recording
from mcpcenter.actions import joining
from mcpcenter.actions.changes import recorded_change
from mcpcenter.actions.stale import recording_under
from mcpcenter.actions.trimming import keep_latest
from mcpcenter.actions.usage import take
from mcpcenter.models import Approval, Page, Ticket
from mcpcenter.models.tickets import TIME_TO_COLLECT
from mcpcenter.policy.decision import Code
from mcpcenter.policy.limits import Count
from mcpcenter.policy.snapshot import Terms
from mcpcenter.policy.words import Json, Outcome, Progress
from mcpcenter.queries.actor import CENTER, Actor
from mcpcenter.queries.approvals import held_arguments
from mcpcenter.queries.snapshot import Snapshot

State = Ticket.State
# For each member, among calls that needed no approval. A ticket outlasts its result, to say that its call has run.
MAX_STORED_RESULTS = 100
MAX_FINISHED_TICKETS = 1000
FINISHED_TICKET_LIFETIME = timedelta(days=1)
APPROVAL_ENDINGS = {Code.EXPIRED: Approval.State.EXPIRED, Code.REJECTED: Approval.State.REJECTED}


class TooManyPending(Exception):
    """The member has as many pending requests as one may have."""


def check_pending_limit(member_id: int, most: int) -> None:
    if Approval.objects.filter(requester=member_id, state=Approval.State.PENDING, decide_by__gt=now()).count() >= most:
        raise TooManyPending


@contextmanager
def _changing(policy_version: int | None = None) -> Iterator[Recording]:
    with recording_under(policy_version) as log:
        log.tickets_changed = True
        yield log


def hold(ticket: Ticket, fields: Json, arguments: Json, terms: Terms, policy: Snapshot) -> Ticket:
    """Ask for approval, or join an identical call that has asked already."""
    with _changing(policy.version) as log:
        identical = Ticket.objects.filter(digest=ticket.digest)
        expire(identical)
        if joined := joining.find_ticket(ticket.digest, ticket.token_id, is_step=bool(ticket.run)):
            return joined
        check_pending_limit(ticket.member_id, policy.max_pending)
        earlier = identical.filter(state__in=(State.DONE, State.UNKNOWN)).order_by("-created_at").first()
        ticket.state, ticket.due_at = State.HELD, now() + timedelta(minutes=terms.minutes_to_decide)
        ticket.sealed_arguments = ticket.seal("arguments", arguments)
        ticket.save(force_insert=True)
        Approval.objects.create(
            id=ticket.id,
            ticket=ticket,
            requester_id=ticket.member_id,
            grade=ticket.record["grade"],
            name=ticket.record["name"],
            tool_id=ticket.tool_id,
            needed=terms.approvals,
            requester_confirms=terms.requester_confirms,
            time_to_run=timedelta(minutes=terms.minutes_to_run),
            decide_by=ticket.due_at,
            earlier=earlier.state if earlier else "",
        )
        log.append(Entry("call.held", fields | {"ticket": ticket.id, "outcome": Outcome.HELD}))
    return ticket


def open_running(ticket: Ticket) -> None:
    with _changing():
        ticket.state = State.RUNNING
        ticket.save(force_insert=True)


def claim(ticket: Ticket, started: Json, policy_version: int, counts: Sequence[Count]) -> int | None:
    """The number of the `started` event, for exactly one caller however many ask at once."""
    with _changing(policy_version) as log:
        ready = Ticket.objects.filter(pk=ticket.pk, state=State.READY, due_at__gt=now())
        if ready.update(state=State.RUNNING, lease=started["lease"], due_at=None):
            if over := take([counts])[0]:
                raise over
            seq = log.append(Entry("call.started", started))
            Ticket.objects.filter(pk=ticket.pk).update(started=seq, started_at=now())
            return seq
    return None


def take_unattended() -> list[Ticket]:
    """Each is handed to one process, once."""
    with _changing():
        due = list(Ticket.objects.filter(joinable=True, state=State.READY, unattended=True))
        Ticket.objects.filter(pk__in=[ticket.pk for ticket in due]).update(unattended=False)
    return due


def _sealed(ticket: Ticket, answers: Sequence[Json]) -> list[Page]:
    return [
        Page(ticket_id=ticket.pk, number=n, sealed=ticket.seal(f"page {n}", page)) for n, page in enumerate(answers, 1)
    ]


def finish(ticket: Ticket, outcome: Outcome, answers: Sequence[Json] = ()) -> None:
    """Keep the outcome, and the result page by page, for the ticket's member."""
    pages = _sealed(ticket, answers)
    with _changing():
        running = Ticket.objects.filter(pk=ticket.pk, state=State.RUNNING)
        if running.update(**_finished(outcome, pages)):
            Page.objects.bulk_create(pages[1:])
            _trim(ticket.member_id)


def open_paged(ticket: Ticket, outcome: Outcome, answers: Sequence[Json]) -> None:
    """Keep the pages of a call whose first page is being handed out."""
    pages = _sealed(ticket, answers)
    for field, value in _finished(outcome, pages).items():
        setattr(ticket, field, value)
    ticket.joinable = False
    with recording():
        ticket.save(force_insert=True)
        Page.objects.bulk_create(pages[1:])
        _trim(ticket.member_id)


def _finished(outcome: Outcome, pages: list[Page]) -> dict[str, Any]:
    return {
        "state": State.UNKNOWN if Progress.after(outcome) is Progress.UNKNOWN else State.DONE,
        "outcome": outcome,
        "sealed_result": pages[0].sealed if pages else None,
        "finished_at": now(),
        "due_at": now() + TIME_TO_COLLECT,
    }


def _without_approval() -> QuerySet[Ticket]:
    return Ticket.objects.filter(approval=None).exclude(state=State.RUNNING)


def _trim(member_id: int) -> None:
    """A member's oldest results give way, so that a loop of calls cannot fill the disk."""
    finished = _without_approval().filter(member=member_id)
    stored = finished.exclude(sealed_result=None).order_by("-finished_at")
    if too_old := list(stored.values_list("pk", flat=True)[MAX_STORED_RESULTS:]):
        Page.objects.filter(ticket__in=too_old).delete()
        Ticket.objects.filter(pk__in=too_old).update(sealed_result=None)
    keep_latest(finished, MAX_FINISHED_TICKETS, by="finished_at")


def put_back(ticket: Ticket) -> None:
    """An approved call that provably never reached its server keeps its approval."""
    with _changing():
        Ticket.objects.filter(pk=ticket.pk, state=State.RUNNING).update(state=State.READY, due_at=ticket.due_at)


def collect(ticket: Ticket, event: Json, policy_version: int) -> None:
    """The caller is about to be told how the ticket ended."""
    with _changing(policy_version) as log:
        Ticket.objects.filter(pk=ticket.pk).update(joinable=False)
        log.append(Entry("call.collected", event))


def refuse(ticket: Ticket, code: Code, details: Json | None = None, *, by: Actor) -> None:
    """End a ticket that has not run."""
    with _changing() as log:
        state = State.WITHDRAWN if code is Code.WITHDRAWN else State.REFUSED
        # A retrying model must hear of a rejection, and not ask the approvers again.
        ended = Ticket.objects.filter(pk=ticket.pk, state__in=Ticket.WAITING).update(
            state=state,
            refusal={"code": code, "details": details or {}},
            joinable=code is Code.REJECTED,
            due_at=now() + TIME_TO_COLLECT,
        )
        if not ended:
            return
        end_approval(ticket.pk, code, by=by)
        refusal = {"decision": "deny", "reason": code, "details": details or {}, "outcome": Outcome.REFUSED}
        log.append(Entry("call.refused", ticket.record | held_arguments(ticket) | refusal | {"ticket": ticket.pk}))


def end_approval(approval_id: str, code: Code, *, by: Actor) -> None:
    with recording():
        if approval := Approval.objects.filter(pk=approval_id, state=Approval.State.PENDING).first():
            ending = APPROVAL_ENDINGS.get(code, Approval.State.WITHDRAWN)
            with recorded_change(ending.value, approval, by=by, ticket=approval_id):
                approval.state = ending


def expire(tickets: QuerySet[Ticket]) -> None:
    """Refuse what waited too long, and forget results that are past their time."""
    overdue = tickets.filter(due_at__lte=now())
    for ticket in overdue.filter(state__in=Ticket.WAITING):
        refuse(ticket, Code.EXPIRED, by=CENTER)
    if overdue.exists():
        with _changing():
            Page.objects.filter(ticket__in=overdue).delete()
            overdue.exclude(state__in=Ticket.WAITING).update(
                sealed_arguments=None, sealed_result=None, joinable=False, due_at=None
            )


def delete_old() -> None:
    """Delete the tickets of calls that needed no approval, once nobody will ask for them."""
    _without_approval().filter(due_at=None, created_at__lt=now() - FINISHED_TICKET_LIFETIME).only("pk").delete()
