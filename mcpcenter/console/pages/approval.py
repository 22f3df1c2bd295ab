"""One request: for its approvers to settle, and its requester to follow."""

from typing import Any

from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils.translation import gettext as _

from mcpcenter.actions import approvals
from mcpcenter.calls.console_call import call_tool
from mcpcenter.console.pages.base import Page
from mcpcenter.models import Approval, Run, Ticket
from mcpcenter.policy.builtins import CONTINUE
from mcpcenter.policy.words import Json
from mcpcenter.queries import snapshot
from mcpcenter.queries.access import may, may_review_now, require, visible
from mcpcenter.queries.approvals import earlier_decisions, preceding_calls, shown_arguments, with_details
from mcpcenter.queries.reviewers import reviewers_of
from mcpcenter.queries.wording import held_text


class ApprovalPage(Page):
    template = "console/approval.html"

    def _approval(self, ticket: str) -> Approval:
        return get_object_or_404(with_details(visible(self.actor, Approval)), pk=ticket)

    def get(self, request: HttpRequest, ticket: str, answer: Json | None = None) -> HttpResponse:
        approval = self._approval(ticket)
        call, is_requester = approval.ticket, may(self.actor, "amend", approval)
        skill_is_open = bool(call and Run.objects.filter(pk=call.run, is_done=False).exists())
        return self.render_live(
            _("Approval"),
            [
                approval.revision,
                approval.is_open,
                approval.approved_by,
                call and (call.state, call.unattended, skill_is_open),
            ],
            approval=approval,
            reviewers=reviewers_of(approval, snapshot.current()) if approval.is_open else (),
            earlier=earlier_decisions(approval, self.actor),
            may_review=may_review_now(self.actor, approval),
            may_note=is_requester and approval.is_open,
            may_withdraw=is_requester and (call.state in Ticket.WAITING if call else approval.is_open),
            answer=answer,
            arguments=shown_arguments(approval, snapshot.current()),
            skill_is_open=skill_is_open,
            **self._about_call(call, may(self.actor, "run", approval)) if call else {},
        )

    @staticmethod
    def _about_call(call: Ticket, is_requester: bool) -> dict[str, Any]:
        return {
            "call": call,
            "may_start": is_requester,
            "why": held_text(call.record),
            "preceding": preceding_calls(call),
            "may_run": is_requester and call.state == Ticket.State.READY,
            "may_collect": is_requester and call.state in (Ticket.State.RUNNING, Ticket.State.DONE),
        }

    def post(self, request: HttpRequest, ticket: str) -> HttpResponse:
        approval = self._approval(ticket)
        try:
            match verb := request.POST.get("verb"):
                case "approve":
                    approvals.approve(approval, self.typed("reason"), by=self.actor)
                case "reject":
                    approvals.reject(approval, self.typed("reason"), by=self.actor)
                case "withdraw":
                    approvals.withdraw(approval, by=self.actor)
                case "note":
                    approvals.add_note(approval, self.typed("note"), by=self.actor)
                case "unattended" | "attended":
                    approvals.run_when_approved(approval, verb == "unattended", by=self.actor)
                case "run":
                    require(self.actor, "run", approval)
                    return self.get(request, ticket, call_tool(CONTINUE, {"ticket": ticket}, by=self.actor))
        except ValidationError as refusal:
            messages.error(request, " ".join(refusal.messages))
            return self.get(request, ticket)
        return redirect(request.path)
