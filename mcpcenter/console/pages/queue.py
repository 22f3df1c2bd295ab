"""The pending requests, which keep themselves up to date."""

from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext as _

from mcpcenter.actions.approvals import reject_all
from mcpcenter.console.navigation import count_badge
from mcpcenter.console.pages.base import Page
from mcpcenter.queries import snapshot
from mcpcenter.queries.access import may_review_now
from mcpcenter.queries.approvals import pending, with_details

MOST_SHOWN = 200


class Queue(Page):
    template = "console/queue.html"

    def get(self, request: HttpRequest) -> HttpResponse:
        waiting, policy = pending(self.actor), snapshot.current()
        rows = [
            (each, may_review_now(self.actor, each, policy))
            for each in with_details(waiting).order_by("created_at")[:MOST_SHOWN]
        ]
        return self.render_live(
            _("Approvals"),
            [(each.pk, each.approved_by, each.note) for each, _mine in rows],
            rows=rows,
            may_reject=any(mine for _each, mine in rows),
            more=waiting.count() - len(rows),
        )

    def post(self, request: HttpRequest) -> HttpResponse:
        chosen = pending(self.actor).filter(pk__in=[pk for pk in request.POST.getlist("chosen") if pk.isalnum()])
        try:
            rejected = reject_all(chosen, self.typed("reason"), by=self.actor)
            messages.info(request, _("Rejected: %(count)d.") % {"count": len(rejected)})
        except ValidationError as refusal:
            messages.error(request, " ".join(refusal.messages))
        return redirect(request.path)


class Count(Page):
    def get(self, request: HttpRequest) -> HttpResponse:
        return HttpResponse(count_badge(self.actor))
