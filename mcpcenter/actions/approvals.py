"""This module approves, rejects, withdraws and expires requests for approval."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from django.core.exceptions import PermissionDenied, ValidationError
from django.db.models import F, Q, QuerySet
from django.utils.timezone import now
from django.utils.translation import gettext as _

from audit.log import log_transaction
from mcpcenter.actions import access_requests
from mcpcenter.actions.calls import tickets
from mcpcenter.actions.change_events import build_subject_fields, record_event, recorded_change
from mcpcenter.actions.row_writes import Conflict
from mcpcenter.actions.skip_failing_rows import run_for_each
from mcpcenter.models import Approval, Review, Ticket, User
from mcpcenter.policy.decision import ReasonCode
from mcpcenter.policy.types import Json
from mcpcenter.queries.auth.actor import CENTER_ACTOR, Actor
from mcpcenter.queries.auth.permissions import Verb, has_permission, require_permission
from mcpcenter.queries.auth.reviewers import is_eligible_reviewer
from mcpcenter.queries.policy_snapshot import snapshot

PENDING_OR_READY = Q(state=Approval.State.PENDING) | Q(ticket__state=Ticket.State.READY)


def get_relayed_approver(username: str, *, by: Actor) -> Actor:
    """Return the actor for an approver whose review a company's own approval system relays."""
    require_permission(by, Verb.RELAY, Approval)
    approver = User.objects.filter(username=username).first()
    if approver is None:
        raise ValidationError({"approver": _("There is no such user.")})
    return replace(by, user=approver, via=str(by.user))


def approve(approval: Approval, reason: str = "", *, by: Actor) -> None:
    """Add the actor's approval. If it is the last one needed, grant the access or let the held call run."""
    snapshot.get_snapshot()  # A full load is slow. Under the lock, only what changes from here on is read.
    with log_transaction() as log:
        _add_review(approval, reason, approves=True, by=by)
        if Ticket.objects.filter(pk=approval.pk).update(verdicts=F("verdicts") + 1):
            log.tickets_changed = True
        if _count_valid_reviews(approval) < approval.needed:
            return
        with recorded_change("approved", approval, by=by, ticket=approval.pk):
            approval.state = Approval.State.APPROVED
        if approval.time_to_run is None:
            access_requests.grant_access(approval, by=by)
        else:
            tickets.approve(approval.pk, approval.time_to_run)


def _count_valid_reviews(approval: Approval) -> int:
    """Count the reviews of those who still have the right to approve."""
    policy = snapshot.get_snapshot()
    reviews = approval.reviews.select_related("reviewer")
    return sum(is_eligible_reviewer(review.reviewer, approval, policy) for review in reviews if review.reviewer)


def reject(approval: Approval, reason: str, *, by: Actor) -> None:
    with log_transaction():
        _add_review(approval, reason, approves=False, by=by)
        _end_approval(approval, ReasonCode.REJECTED, {"by": str(by.user), "why": reason or "-"}, by=by)
    approval.refresh_from_db()


def reject_all(approvals: Iterable[Approval], reason: str, *, by: Actor) -> list[Approval]:
    """Reject the requests that are still pending and that the actor may review, and return those."""
    rejected = []
    for approval in approvals:
        with suppress(Conflict, PermissionDenied):
            reject(approval, reason, by=by)
            rejected.append(approval)
    return rejected


def withdraw(approval: Approval, *, by: Actor) -> None:
    with log_transaction():
        require_permission(by, Verb.WITHDRAW, approval)
        _require_pending_or_ready(approval)
        _end_approval(approval, ReasonCode.WITHDRAWN, by=by)
    approval.refresh_from_db()


def set_note(approval: Approval, note: str, *, by: Actor) -> None:
    """Replace the requester's note to the approvers."""
    with recorded_change("noted", approval, by=by, ticket=approval.pk):
        require_permission(by, Verb.AMEND, approval)
        if not approval.is_open:
            raise Conflict(_("This request is no longer pending."))
        approval.note = note
        approval.clean_fields()


def set_run_when_approved(approval: Approval, wanted: bool, *, by: Actor) -> None:
    """Set whether the center runs the held call once it is approved, without waiting for the host to repeat it."""
    with log_transaction() as log:
        require_permission(by, Verb.RUN, approval)
        _require_pending_or_ready(approval)
        Ticket.objects.filter(pk=approval.pk).update(unattended=wanted)
        log.tickets_changed = True
        record_event("approval.run_when_approved", by=by, **_build_event_fields(approval), wanted=wanted)


def end_approvals(approvals: QuerySet[Approval], code: ReasonCode, details: Json | None = None, *, by: Actor) -> None:
    """End those of the requests that are pending, or whose approved call has not run."""
    for approval in approvals.filter(PENDING_OR_READY).select_related("ticket"):
        _end_approval(approval, code, details, by=by)


def expire_approvals() -> None:
    """End the held calls and the requests for access whose time is up."""
    try:
        tickets.expire(Ticket.objects.all())
    finally:
        overdue = Approval.objects.filter(PENDING_OR_READY, ticket=None, decide_by__lte=now())
        run_for_each(overdue, lambda approval: tickets.end_approval(approval.pk, ReasonCode.EXPIRED, by=CENTER_ACTOR))


def _end_approval(approval: Approval, code: ReasonCode, details: Json | None = None, *, by: Actor) -> None:
    if approval.ticket:
        tickets.refuse(approval.ticket, code, details, by=by)
    else:
        tickets.end_approval(approval.pk, code, by=by)


def _require_pending_or_ready(approval: Approval) -> None:
    if not Approval.objects.filter(PENDING_OR_READY, pk=approval.pk).exists():
        raise Conflict(_("This request has run or ended already."))


def _build_event_fields(approval: Approval) -> Json:
    return build_subject_fields(approval) | {"ticket": approval.pk}


def _add_review(approval: Approval, reason: str, *, approves: bool, by: Actor) -> None:
    """Store and log the actor's review, if they may give one."""
    approval.refresh_from_db()
    if by.user == approval.requester and not has_permission(by, Verb.REVIEW, approval):
        if approval.requester_confirms:
            raise PermissionDenied(_("You can confirm your own request only in a signed-in browser."))
        raise PermissionDenied(_("You cannot review your own request."))
    require_permission(by, Verb.REVIEW, approval)
    if not approval.is_open:
        raise Conflict(_("This request is no longer pending."))
    if approval.reviews.filter(reviewer=by.user).exists():
        raise Conflict(_("You have reviewed this request already."))
    review = Review(
        approval=approval, reviewer=by.user, reviewer_name=str(by.user), via=by.via, approves=approves, reason=reason
    )
    review.full_clean()
    review.save()
    record_event("approval.reviewed", by=by, **_build_event_fields(approval), approves=approves, note=reason)
