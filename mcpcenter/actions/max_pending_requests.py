"""This module limits how many requests for approval or access one member may have pending."""

from django.utils.timezone import now

from mcpcenter.models import Approval


class TooManyPending(Exception):
    """The member has as many pending requests as one may have."""


def check_pending_limit(member_id: int, limit: int) -> None:
    """Raise `TooManyPending` if the member may not make another request."""
    pending = Approval.objects.filter(requester=member_id, state=Approval.State.PENDING, decide_by__gt=now())
    if pending.count() >= limit:
        raise TooManyPending
