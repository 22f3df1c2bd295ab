"""A ticket's life: held, started once, finished and collected, or ended unrun."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

from django.db.models import QuerySet
from django.utils.timezone import now

from audit.log import Entry, Recording, recording
from mcpcenter.actions.changes import recorded_change
from mcpcenter.actions.stale import recording_under
from mcpcenter.actions.trimming import keep_latest
from mcpcenter.actions.usage import take
from mcpcenter.models import Approval, Page, Ticket
from mcpcenter.models.tickets import TIME_TO_COLLECT
from mcpcenter.policy.decision import Code
from mcpcenter.policy.limits import Count
from mcpcenter.policy.snapshot import Terms
from mcpcenter.policy.words import Json, Outcome
from mcpcenter.queries.actor import CENTER, Actor
from mcpcenter.queries.snapshot import Snapshot

State = Ticket.State
MOST_PAGED = 100
APPROVAL_ENDINGS = {Code.EXPIRED: Approval.State.EXPIRED, Code.REJECTED: Approval.State.REJECTED}


class TooManyPending(Exception):
    """The member has as many pending requests as one may have."""


def check_room(member_id: int, most: int) -> None:
    if Approval.objects.filter(requester=member_id, state=Approval.State.PENDING, decide_by__gt=now()).count() >= most:
        raise TooManyPending


@contextmanager
def _changing(policy_version: int | None = None) -> Iterator[Recording]:
    with recording_under(policy_version) as log:
        log.tickets_changed = True
        yield log


def find_joinable(digest: str) -> Ticket | None:
    ticket = Ticket.objects.filter(digest=digest, joinable=True).order_by("-created_at").first()
    return None if ticket is None or ticket.is_overdue else ticket


def hold(ticket: Ticket, arguments: Json, terms: Terms, policy: Snapshot) -> Ticket:
    """Ask for approval, or join an identical call that has asked already."""
    with _changing(policy.version) as log:
        identical = Ticket.objects.filter(digest=ticket.digest)
        expire(identical)
        if joined := find_joinable(ticket.digest):
            return joined
        check_room(ticket.member_id, policy.max_pending)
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
        log.append(Entry("call.held", ticket.record | {"ticket": ticket.id, "outcome": Outcome.HELD}))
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
            return log.append(Entry("call.started", started))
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


def finish(ticket: Ticket, state: State, answers: Sequence[Json] = ()) -> None:
    """Keep the result, page by page, for its member."""
    pages = _sealed(ticket, answers)
    with _changing():
        running = Ticket.objects.filter(pk=ticket.pk, state=State.RUNNING)
        if running.update(
            state=state, sealed_result=pages[0].sealed if pages else None, due_at=now() + TIME_TO_COLLECT
        ):
            Page.objects.bulk_create(pages[1:])


def open_paged(ticket: Ticket, answers: Sequence[Json]) -> None:
    """For a call whose first page is being handed out. A member's oldest give way, so a loop cannot fill the disk."""
    first, *rest = _sealed(ticket, answers)
    ticket.state, ticket.joinable, ticket.sealed_result, ticket.due_at = (
        State.DONE,
        False,
        first.sealed,
        now() + TIME_TO_COLLECT,
    )
    with recording():
        ticket.save(force_insert=True)
        Page.objects.bulk_create(rest)
        keep_latest(
            Ticket.objects.filter(member=ticket.member_id, approval=None, lease=""), MOST_PAGED, by="created_at"
        )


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
        log.append(Entry("call.refused", ticket.record | refusal | {"ticket": ticket.pk}))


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
