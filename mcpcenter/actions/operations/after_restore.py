"""This module pauses the center after a restore, until an administrator confirms.

A backup knows nothing of what was revoked or run after it was made.
"""

from django.contrib.sessions.models import Session
from oauth2_provider.models import Grant

from audit.log import log_transaction
from mcpcenter.actions import approvals
from mcpcenter.actions.calls import leases
from mcpcenter.actions.calls.skill_runs import abandon
from mcpcenter.actions.change_events import recorded_change
from mcpcenter.models import Approval, Controls, Lease, Run, SignInLink
from mcpcenter.policy.decision import ReasonCode
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.auth.permissions import Verb, require_permission


def pause_after_restore(file: str, *, by: Actor) -> None:
    """Pause all tokens, and end the approvals, calls, skill runs and sign-ins that were open in the backup."""
    with log_transaction():
        controls = Controls.objects.get()
        with recorded_change("restored", controls, by=by, file=file):
            controls.is_restored = True
        approvals.end_approvals(Approval.objects.all(), ReasonCode.WITHDRAWN, by=by)
        for lease in Lease.objects.all():
            leases.release(lease)
        abandon(Run.objects.all())
        for model in (Session, SignInLink, Grant):
            model.objects.all().delete()


def confirm_restore(*, by: Actor) -> None:
    """Let tokens work again after a restore."""
    controls = Controls.objects.get()
    require_permission(by, Verb.CHANGE, controls)
    if controls.is_restored:
        with recorded_change("restore_confirmed", controls, by=by):
            controls.is_restored = False
