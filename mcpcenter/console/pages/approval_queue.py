"""The pending requests, which keep themselves up to date."""

from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext as _

from mcpcenter.actions.approvals import reject_all
from mcpcenter.console.display.sidebar import count_badge
from mcpcenter.console.pages.base import ConsolePage
from mcpcenter.queries.approvals import prefetch_approval_details, select_pending_approvals
from mcpcenter.queries.auth.permissions import can_review_now
from mcpcenter.queries.policy_snapshot import snapshot

MOST_SHOWN = 200


class Queue(ConsolePage):
    template = "console/queue.html"

    def get(self, request: HttpRequest) -> HttpResponse:
        waiting, policy = select_pending_approvals(self.actor), snapshot.get_snapshot()
        rows = [
            (each, can_review_now(self.actor, each, policy))
            for each in prefetch_approval_details(waiting).order_by("created_at")[:MOST_SHOWN]
        ]
        return self.render_live(
            _("Approvals"),
            [(each.pk, each.approved_by, each.note) for each, _mine in rows],
            rows=rows,
            may_reject=any(mine for _each, mine in rows),
            more=waiting.count() - len(rows),
        )

    def post(self, request: HttpRequest) -> HttpResponse:
        chosen = select_pending_approvals(self.actor).filter(
            pk__in=[pk for pk in request.POST.getlist("chosen") if pk.isalnum()]
        )
        try:
            rejected = reject_all(chosen, self.get_posted_text("reason"), by=self.actor)
            messages.info(request, _("Rejected: %(count)d.") % {"count": len(rejected)})
        except ValidationError as refusal:
            messages.error(request, " ".join(refusal.messages))
        return redirect(request.path)


class Count(ConsolePage):
    def get(self, request: HttpRequest) -> HttpResponse:
        return HttpResponse(count_badge(self.actor))
