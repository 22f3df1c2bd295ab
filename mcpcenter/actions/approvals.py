"""Approving, rejecting and withdrawing."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from django.core.exceptions import PermissionDenied, ValidationError
from django.db.models import F, Q, QuerySet
from django.utils.timezone import now
from django.utils.translation import gettext as _

from audit.log import recording
from mcpcenter.actions import access, tickets
from mcpcenter.actions.changes import about, record, recorded_change
from mcpcenter.actions.rows import Conflict
from mcpcenter.models import Approval, Review, Ticket, User
from mcpcenter.policy.decision import Code
from mcpcenter.policy.words import Json
from mcpcenter.queries import snapshot
from mcpcenter.queries.access import may, require
from mcpcenter.queries.actor import CENTER, Actor
from mcpcenter.queries.reviewers import counts

UNENDED = Q(state=Approval.State.PENDING) | Q(ticket__state=Ticket.State.READY)


def on_behalf_of(username: str, *, by: Actor) -> Actor:
    """The approver whose verdict a company's own approval system relays."""
    require(by, "relay", Approval)
    if (approver := User.objects.filter(username=username).first()) is None:
        raise ValidationError({"approver": _("There is no such user.")})
    return replace(by, user=approver, via=str(by.user))


def approve(approval: Approval, reason: str = "", *, by: Actor) -> None:
    with recording() as log:
        _review(approval, True, reason, by)
        log.tickets_changed |= bool(Ticket.objects.filter(pk=approval.pk).update(verdicts=F("verdicts") + 1))
        policy, reviews = snapshot.current(), approval.reviews.select_related("reviewer")
        # Someone who has lost the right to approve since no longer counts.
        if sum(counts(review.reviewer, approval, policy) for review in reviews if review.reviewer) < approval.needed:
            return
        with recorded_change("approved", approval, by=by, ticket=approval.pk):
            approval.state = Approval.State.APPROVED
        if approval.time_to_run is None:
            access.give(approval, by=by)
        else:
            tickets.approve(approval.pk, approval.time_to_run)


def reject(approval: Approval, reason: str, *, by: Actor) -> None:
    with recording():
        _review(approval, False, reason, by)
        _end(approval, Code.REJECTED, {"by": str(by.user), "why": reason or "-"}, by=by)
    approval.refresh_from_db()


def reject_all(approvals: Iterable[Approval], reason: str, *, by: Actor) -> list[Approval]:
    """Returns those rejected. One that was settled meanwhile, or is not this actor's to review, is left as it is."""
    rejected = []
    for approval in approvals:
        with suppress(Conflict, PermissionDenied):
            reject(approval, reason, by=by)
            rejected.append(approval)
    return rejected


def withdraw(approval: Approval, *, by: Actor) -> None:
    with recording():
        require(by, "withdraw", approval)
        _check_unended(approval)
        _end(approval, Code.WITHDRAWN, by=by)
    approval.refresh_from_db()


def add_note(approval: Approval, note: str, *, by: Actor) -> None:
    with recorded_change("noted", approval, by=by, ticket=approval.pk):
        require(by, "amend", approval)
        if not approval.is_open:
            raise Conflict(_("This request is no longer pending."))
        approval.note = note
        approval.clean_fields()


def run_when_approved(approval: Approval, wanted: bool, *, by: Actor) -> None:
    with recording() as log:
        require(by, "run", approval)
        _check_unended(approval)
        Ticket.objects.filter(pk=approval.pk).update(unattended=wanted)
        log.tickets_changed = True
        record("approval.run_when_approved", by=by, **_about(approval), wanted=wanted)


def end_all(approvals: QuerySet[Approval], code: Code, details: Json | None = None, *, by: Actor) -> None:
    """Those that are pending, and approved calls that have not run."""
    for approval in approvals.filter(UNENDED).select_related("ticket"):
        _end(approval, code, details, by=by)


def expire() -> None:
    tickets.expire(Ticket.objects.all())
    end_all(Approval.objects.filter(ticket=None, decide_by__lte=now()), Code.EXPIRED, by=CENTER)


def _end(approval: Approval, code: Code, details: Json | None = None, *, by: Actor) -> None:
    if approval.ticket:
        tickets.refuse(approval.ticket, code, details, by=by)
    else:
        tickets.end_approval(approval.pk, code, by=by)


def _check_unended(approval: Approval) -> None:
    if not Approval.objects.filter(UNENDED, pk=approval.pk).exists():
        raise Conflict(_("This request has run or ended already."))


def _about(approval: Approval) -> Json:
    return about(approval) | {"ticket": approval.pk}


def _review(approval: Approval, approves: bool, reason: str, by: Actor) -> None:
    approval.refresh_from_db()
    if by.user == approval.requester and not may(by, "review", approval):
        in_browser = _("You can confirm your own request only in a signed-in browser.")
        raise PermissionDenied(in_browser if approval.requester_confirms else _("You cannot review your own request."))
    require(by, "review", approval)
    if not approval.is_open:
        raise Conflict(_("This request is no longer pending."))
    if approval.reviews.filter(reviewer=by.user).exists():
        raise Conflict(_("You have reviewed this request already."))
    review = Review(
        approval=approval, reviewer=by.user, reviewer_name=str(by.user), via=by.via, approves=approves, reason=reason
    )
    review.full_clean()
    review.save()
    record("approval.reviewed", by=by, **_about(approval), approves=approves, note=reason)
