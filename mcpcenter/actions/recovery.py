"""After a restore. The backup knows nothing of what was revoked or run since, so nothing works until confirmed."""

from django.contrib.sessions.models import Session
from oauth2_provider.models import Grant

from audit.log import recording
from mcpcenter.actions import approvals, leases
from mcpcenter.actions.changes import recorded_change
from mcpcenter.actions.runs import abandon
from mcpcenter.models import Approval, Controls, Lease, Run, SignInLink
from mcpcenter.policy.decision import Code
from mcpcenter.queries.access import require
from mcpcenter.queries.actor import Actor


def hold_after_restore(file: str, *, by: Actor) -> None:
    with recording():
        with recorded_change("restored", controls := Controls.objects.get(), by=by, file=file):
            controls.is_restored = True
        approvals.end_all(Approval.objects.all(), Code.WITHDRAWN, by=by)
        for lease in Lease.objects.all():
            leases.release(lease)
        abandon(Run.objects.all())
        for model in (Session, SignInLink, Grant):
            model.objects.all().delete()


def confirm_restore(*, by: Actor) -> None:
    require(by, "change", controls := Controls.objects.get())
    if controls.is_restored:
        with recorded_change("restore_confirmed", controls, by=by):
            controls.is_restored = False
