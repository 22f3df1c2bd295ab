"""Takes tickets through the state machine: holds, starts, finishes, refuses and expires them."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from django.db.models import QuerySet
from django.utils.timezone import now

from audit.log import Entry, log_transaction
from mcpcenter.actions.calls import repeated_calls
from mcpcenter.actions.calls.limit_usage import count_calls
from mcpcenter.actions.calls.state_machine import Transition, changing, move, select
from mcpcenter.actions.change_events import recorded_change
from mcpcenter.actions.delete_oldest_rows import delete_all_but_latest
from mcpcenter.actions.max_pending_requests import check_pending_limit
from mcpcenter.actions.skip_failing_rows import run_for_each
from mcpcenter.models import Approval, Page, Ticket
from mcpcenter.models.deferred_calls import TIME_TO_COLLECT
from mcpcenter.policy.decision import ReasonCode
from mcpcenter.policy.limits import Quota
from mcpcenter.policy.snapshot import ApprovalTerms
from mcpcenter.policy.types import Json, Outcome, ReportedOutcome
from mcpcenter.queries.approvals import load_held_arguments
from mcpcenter.queries.auth.actor import CENTER_ACTOR, Actor
from mcpcenter.queries.policy_snapshot.snapshot import CenterSnapshot

State = Ticket.State
# For each member, among calls that needed no approval. A ticket outlasts its result, to say that its call has run.
MAX_STORED_RESULTS = 100
MAX_FINISHED_TICKETS = 1000
FINISHED_TICKET_LIFETIME = timedelta(days=1)
APPROVAL_ENDINGS = {ReasonCode.EXPIRED: Approval.State.EXPIRED, ReasonCode.REJECTED: Approval.State.REJECTED}


def load(ticket_id: str, member_id: int) -> Ticket | None:
    """Return a member's ticket with its approval, after expiring it if it is overdue."""
    own = Ticket.objects.filter(pk=ticket_id, member=member_id)
    ticket = own.select_related("approval").prefetch_related("approval__reviews").first()
    if ticket and ticket.is_overdue:
        expire(own)
        return load(ticket_id, member_id)
    return ticket


def hold(ticket: Ticket, event_fields: Json, arguments: Json, terms: ApprovalTerms, policy: CenterSnapshot) -> Ticket:
    """Store a new ticket and ask for its approval, or return the ticket of an identical call that has asked already."""
    with changing(Ticket, policy.version) as log:
        identical = Ticket.objects.filter(digest=ticket.digest)
        expire(identical)
        if joined := repeated_calls.find_joinable_ticket(ticket.digest, ticket.token_id, is_step=bool(ticket.run)):
            return joined
        check_pending_limit(ticket.member_id, policy.max_pending)
        earlier = identical.filter(state__in=(State.DONE, State.UNKNOWN)).order_by("-created_at").first()
        ticket.state = State.HELD
        ticket.due_at = now() + timedelta(minutes=terms.minutes_to_decide)
        ticket.sealed_arguments = ticket.encrypt("arguments", arguments)
        ticket.save(force_insert=True)
        Approval.objects.create(
            id=ticket.id,
            ticket=ticket,
            requester_id=ticket.member_id,
            grade=ticket.call.grade,
            name=ticket.call.name,
            tool_id=ticket.tool_id,
            needed=terms.approvals,
            requester_confirms=terms.requester_confirms,
            time_to_run=timedelta(minutes=terms.minutes_to_run),
            decide_by=ticket.due_at,
            earlier=earlier.state if earlier else "",
        )
        log.append(Entry("call.held", event_fields | {"ticket": ticket.id, "outcome": Outcome.HELD}))
    return ticket


def approve(ticket_id: str, time_to_run: timedelta) -> None:
    """Let a held call run, if it is started within this time."""
    with changing(Ticket):
        move(Ticket.objects.filter(pk=ticket_id), Transition.APPROVE, due_at=now() + time_to_run)


def create_running(ticket: Ticket) -> None:
    """Store the ticket of a slow call that is under way."""
    with changing(Ticket):
        ticket.state = State.RUNNING
        ticket.save(force_insert=True)


def create_finished(ticket: Ticket, outcome: Outcome, stored_pages: Sequence[Json]) -> None:
    """Store the ticket and the pages of a call whose first page is being handed out."""
    pages = _encrypt_pages(ticket, stored_pages)
    ticket.state = _choose_ending(outcome).target
    ticket.joinable = False
    for field, value in _build_result_columns(outcome, pages).items():
        setattr(ticket, field, value)
    with log_transaction():
        ticket.save(force_insert=True)
        _store_later_pages(ticket, pages)


def claim(ticket: Ticket, started: Entry, lease_id: str, policy_version: int, counts: Sequence[Quota]) -> int | None:
    """Start an approved call, and return the number of its `started` event. Of all who try, only one gets a number."""
    with changing(Ticket, policy_version) as log:
        if not move(select(ticket).filter(due_at__gt=now()), Transition.CLAIM, lease=lease_id, due_at=None):
            return None
        [limit_error] = count_calls([counts])
        if limit_error:
            raise limit_error
        seq = log.append(started)
        select(ticket).update(started=seq, started_at=now())
        return seq


def take_unattended() -> list[Ticket]:
    """Return the approved tickets that are to run without their callers. Each is handed to one process, once."""
    with changing(Ticket):
        due = list(Ticket.objects.filter(joinable=True, state=State.READY, unattended=True))
        Ticket.objects.filter(pk__in=[ticket.pk for ticket in due]).update(unattended=False)
    return due


def release(ticket: Ticket) -> None:
    """Make an approved call that provably never reached its server ready again, with the time that it had left."""
    with changing(Ticket):
        move(select(ticket), Transition.RELEASE, due_at=ticket.due_at)


def finish(ticket: Ticket, outcome: Outcome, stored_pages: Sequence[Json] = ()) -> None:
    """Keep the outcome of a running ticket, and its result page by page, for its member to collect."""
    pages = _encrypt_pages(ticket, stored_pages)
    with changing(Ticket):
        if move(select(ticket), _choose_ending(outcome), **_build_result_columns(outcome, pages)):
            _store_later_pages(ticket, pages)


def refuse(ticket: Ticket, code: ReasonCode, details: Json | None = None, *, by: Actor) -> None:
    """End a ticket that has not run, and its approval. A ticket that has started or ended is left as it is."""
    details = details or {}
    with changing(Ticket) as log:
        has_ended = move(
            select(ticket),
            Transition.WITHDRAW if code is ReasonCode.WITHDRAWN else Transition.REFUSE,
            refusal={"code": code, "details": details},
            joinable=code is ReasonCode.REJECTED,  # A retrying model must hear of a rejection, and not ask again.
            due_at=now() + TIME_TO_COLLECT,
        )
        if not has_ended:
            return
        end_approval(ticket.pk, code, by=by)
        refusal = {"decision": "deny", "reason": code, "details": details, "outcome": Outcome.REFUSED}
        log.append(Entry("call.refused", ticket.record | load_held_arguments(ticket) | refusal | {"ticket": ticket.pk}))


def end_approval(approval_id: str, code: ReasonCode, *, by: Actor) -> None:
    """Mark an approval that is still pending as expired, rejected or withdrawn, according to the code."""
    with log_transaction():
        if approval := Approval.objects.filter(pk=approval_id, state=Approval.State.PENDING).first():
            ending = APPROVAL_ENDINGS.get(code, Approval.State.WITHDRAWN)
            with recorded_change(ending.value, approval, by=by, ticket=approval_id):
                approval.state = ending


def expire(tickets: QuerySet[Ticket]) -> None:
    """Refuse those of these tickets that have waited too long, and delete the results that are past their time."""
    overdue = tickets.filter(due_at__lte=now())
    waiting = overdue.filter(state__in=Ticket.WAITING)
    _delete_overdue_results(overdue.exclude(state__in=Ticket.WAITING))
    run_for_each(waiting, lambda ticket: refuse(ticket, ReasonCode.EXPIRED, by=CENTER_ACTOR))


def _delete_overdue_results(overdue: QuerySet[Ticket]) -> None:
    if overdue.exists():
        with changing(Ticket):
            Page.objects.filter(ticket__in=overdue).delete()
            overdue.update(sealed_arguments=None, sealed_result=None, joinable=False, due_at=None)


def delete_old() -> None:
    """Delete the tickets of calls that needed no approval, once nobody will ask for them."""
    old = _select_finished_without_approval().filter(due_at=None, created_at__lt=now() - FINISHED_TICKET_LIFETIME)
    old.only("pk").delete()


def _choose_ending(outcome: Outcome) -> Transition:
    return Transition.LOSE if ReportedOutcome.from_outcome(outcome) is ReportedOutcome.UNKNOWN else Transition.FINISH


def _encrypt_pages(ticket: Ticket, stored_pages: Sequence[Json]) -> list[Page]:
    return [
        Page(ticket_id=ticket.pk, number=number, sealed=ticket.encrypt(f"page {number}", page))
        for number, page in enumerate(stored_pages, 1)
    ]


def _build_result_columns(outcome: Outcome, pages: list[Page]) -> dict[str, Any]:
    return {
        "outcome": outcome,
        "sealed_result": pages[0].sealed if pages else None,
        "finished_at": now(),
        "due_at": now() + TIME_TO_COLLECT,
    }


def _store_later_pages(ticket: Ticket, pages: list[Page]) -> None:
    """Store the pages after the first, and drop the member's oldest results, so that a loop cannot fill the disk."""
    Page.objects.bulk_create(pages[1:])
    finished = _select_finished_without_approval().filter(member=ticket.member_id)
    with_result = finished.exclude(sealed_result=None).order_by("-finished_at")
    if too_old := list(with_result.values_list("pk", flat=True)[MAX_STORED_RESULTS:]):
        Page.objects.filter(ticket__in=too_old).delete()
        Ticket.objects.filter(pk__in=too_old).update(sealed_result=None)
    delete_all_but_latest(finished, MAX_FINISHED_TICKETS, by="finished_at")


def _select_finished_without_approval() -> QuerySet[Ticket]:
    return Ticket.objects.filter(approval=None).exclude(state=State.RUNNING)
