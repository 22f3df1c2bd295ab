"""This module shows the pending approval requests, in a list and a count that refresh themselves."""

from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext as _

from mcpcenter.actions.approvals import reject_all
from mcpcenter.console.display.errors import show_error
from mcpcenter.console.display.sidebar import format_pending_count
from mcpcenter.console.pages.base import ConsolePage
from mcpcenter.queries.approvals import prefetch_approval_details, select_pending_approvals
from mcpcenter.queries.auth.permissions import can_review_now
from mcpcenter.queries.policy_snapshot import snapshot

MAX_SHOWN_REQUESTS = 200


class ApprovalQueuePage(ConsolePage):
    """This page lists the oldest pending requests, and rejects those that are ticked."""

    template = "console/queue.html"

    def get(self, request: HttpRequest) -> HttpResponse:
        pending = select_pending_approvals(self.actor)
        policy = snapshot.get_snapshot()
        approvals = list(prefetch_approval_details(pending).order_by("created_at")[:MAX_SHOWN_REQUESTS])
        rows = [(approval, can_review_now(self.actor, approval, policy)) for approval in approvals]
        return self.render_live(
            _("Approvals"),
            [(approval.pk, approval.approved_by, approval.note) for approval in approvals],
            rows=rows,
            may_reject=any(can_review for _approval, can_review in rows),
            more=pending.count() - len(rows),
        )

    def post(self, request: HttpRequest) -> HttpResponse:
        chosen_ids = [approval_id for approval_id in request.POST.getlist("chosen") if approval_id.isalnum()]
        chosen = select_pending_approvals(self.actor).filter(pk__in=chosen_ids)
        try:
            rejected = reject_all(chosen, self.get_posted_text("reason"), by=self.actor)
            messages.info(request, _("Rejected: %(count)d.") % {"count": len(rejected)})
        except ValidationError as error:
            show_error(request, error)
        return redirect(request.path)


class PendingCountView(ConsolePage):
    """This view answers the sidebar's poll for the number of pending requests."""

    def get(self, request: HttpRequest) -> HttpResponse:
        return HttpResponse(format_pending_count(self.actor))
