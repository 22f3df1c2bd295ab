"""One request: for its approvers to settle, and its requester to follow."""

from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils.translation import gettext as _

from mcpcenter.actions import approvals
from mcpcenter.calls.in_person import call_tool
from mcpcenter.console.pages.base import Page
from mcpcenter.models import Approval, Ticket
from mcpcenter.policy.builtins import CONTINUE
from mcpcenter.policy.words import Json
from mcpcenter.queries import snapshot
from mcpcenter.queries.access import may, require, visible
from mcpcenter.queries.approvals import shown_arguments, with_details
from mcpcenter.queries.wording import reason_text


class ApprovalPage(Page):
    template = "console/approval.html"

    def _approval(self, ticket: str) -> Approval:
        return get_object_or_404(with_details(visible(self.actor, Approval)), pk=ticket)

    def get(self, request: HttpRequest, ticket: str, answer: Json | None = None) -> HttpResponse:
        approval = self._approval(ticket)
        record, state = approval.ticket.record, approval.ticket.state
        has_reviewed = any(review.reviewer_id == request.user.pk for review in approval.reviews.all())
        is_requester = may(self.actor, "run", approval)
        return self.render(
            _("Approval"),
            approval=approval,
            record=record,
            why=reason_text(record["reason"], record.get("details")),
            description=approval.ticket.definition.parsed.description,
            arguments=shown_arguments(approval.ticket, snapshot.current()),
            may_review=approval.is_open and not has_reviewed and may(self.actor, "review", approval),
            may_withdraw=is_requester and state in Ticket.WAITING,
            may_run=is_requester and state == Ticket.State.READY,
            may_collect=is_requester and state in (Ticket.State.RUNNING, Ticket.State.DONE),
            answer=answer,
        )

    def post(self, request: HttpRequest, ticket: str) -> HttpResponse:
        approval, reason = self._approval(ticket), request.POST.get("reason", "").replace("\0", "").strip()
        try:
            match request.POST.get("verb"):
                case "approve":
                    approvals.approve(approval, reason, by=self.actor)
                case "reject":
                    approvals.reject(approval, reason, by=self.actor)
                case "withdraw":
                    approvals.withdraw(approval, by=self.actor)
                case "run":
                    require(self.actor, "run", approval)
                    return self.get(request, ticket, call_tool(CONTINUE, {"ticket": ticket}, by=self.actor))
        except ValidationError as refusal:
            messages.error(request, " ".join(refusal.messages))
        return redirect(request.path)
