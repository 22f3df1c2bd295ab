"""Approving, rejecting and withdrawing."""

from django.core.exceptions import PermissionDenied
from django.utils.timezone import now
from django.utils.translation import gettext as _

from audit.log import recording
from mcpcenter.actions import tickets
from mcpcenter.actions.changes import record, recorded_change, subject_of
from mcpcenter.actions.rows import Conflict
from mcpcenter.models import Approval, Review, Ticket
from mcpcenter.policy.decision import Code
from mcpcenter.queries.access import may, require
from mcpcenter.queries.actor import Actor


def approve(approval: Approval, reason: str = "", *, by: Actor) -> None:
    with recording() as log:
        _review(approval, True, reason, by)
        reviewers = [review.reviewer for review in approval.reviews.select_related("reviewer")]
        # Someone who has lost the right to approve since no longer counts.
        if sum(may(Actor(by.door, reviewer), "review", approval) for reviewer in reviewers) >= approval.needed:
            with recorded_change("approved", approval, by=by, ticket=approval.pk):
                approval.state = Approval.State.APPROVED
            held = Ticket.objects.filter(pk=approval.pk, state=Ticket.State.HELD)
            held.update(state=Ticket.State.READY, due_at=now() + approval.time_to_run)
        log.tickets_changed = True


def reject(approval: Approval, reason: str, *, by: Actor) -> None:
    with recording():
        _review(approval, False, reason, by)
        tickets.refuse(approval.ticket, Code.REJECTED, {"by": str(by.user), "why": reason or "-"}, by=by)
    approval.refresh_from_db()


def withdraw(approval: Approval, *, by: Actor) -> None:
    require(by, "withdraw", approval)
    with recording():
        if not Ticket.objects.filter(pk=approval.pk, state__in=Ticket.WAITING).exists():
            raise Conflict(_("This call has run or ended already."))
        tickets.refuse(approval.ticket, Code.WITHDRAWN, by=by)
    approval.refresh_from_db()


def _review(approval: Approval, approves: bool, reason: str, by: Actor) -> None:
    approval.refresh_from_db()
    if by.user and by.user.pk == approval.requester_id:
        raise PermissionDenied(_("You cannot review your own request."))
    require(by, "review", approval)
    if not approval.is_open:
        raise Conflict(_("This request is no longer pending."))
    if approval.reviews.filter(reviewer=by.user).exists():
        raise Conflict(_("You have reviewed this request already."))
    review = Review(approval=approval, reviewer=by.user, reviewer_name=str(by.user), approves=approves, reason=reason)
    review.full_clean()
    review.save()
    about = {"subject": subject_of(approval), "title": str(approval), "server": approval.server_slug}
    record("approval.reviewed", by=by, **about, ticket=approval.pk, approves=approves, note=reason)
