"""One request: for its approvers to settle, and its requester to follow."""

from typing import Any

from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils.translation import gettext as _

from mcpcenter.actions import approvals
from mcpcenter.calls.console_call import call_tool
from mcpcenter.console.pages.base import ConsolePage
from mcpcenter.models import Approval, Run, Ticket
from mcpcenter.policy.listing.tool_lists import CONTINUE_TOOL
from mcpcenter.policy.types import Json
from mcpcenter.queries.approvals import (
    get_display_arguments,
    list_earlier_decisions,
    list_preceding_calls,
    prefetch_approval_details,
)
from mcpcenter.queries.auth.permissions import Verb, can_review_now, has_permission, require_permission
from mcpcenter.queries.auth.reviewers import list_reviewers
from mcpcenter.queries.auth.visibility import select_visible
from mcpcenter.queries.messages import format_hold_reason
from mcpcenter.queries.policy_snapshot import snapshot


class ApprovalPage(ConsolePage):
    template = "console/approval.html"

    def _approval(self, ticket: str) -> Approval:
        return get_object_or_404(prefetch_approval_details(select_visible(self.actor, Approval)), pk=ticket)

    def get(self, request: HttpRequest, ticket: str, answer: Json | None = None) -> HttpResponse:
        approval = self._approval(ticket)
        call, is_requester = approval.ticket, has_permission(self.actor, Verb.AMEND, approval)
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
            reviewers=list_reviewers(approval, snapshot.get_snapshot()) if approval.is_open else (),
            earlier=list_earlier_decisions(approval, self.actor),
            may_review=can_review_now(self.actor, approval),
            may_note=is_requester and approval.is_open,
            may_withdraw=is_requester and (call.state in Ticket.WAITING if call else approval.is_open),
            answer=answer,
            arguments=get_display_arguments(approval, snapshot.get_snapshot()),
            skill_is_open=skill_is_open,
            **self._about_call(call, has_permission(self.actor, Verb.RUN, approval)) if call else {},
        )

    @staticmethod
    def _about_call(call: Ticket, is_requester: bool) -> dict[str, Any]:
        return {
            "call": call,
            "may_start": is_requester,
            "why": format_hold_reason(call.record),
            "preceding": list_preceding_calls(call),
            "may_run": is_requester and call.state == Ticket.State.READY,
            "may_collect": is_requester and call.state in (Ticket.State.RUNNING, Ticket.State.DONE),
        }

    def post(self, request: HttpRequest, ticket: str) -> HttpResponse:
        approval = self._approval(ticket)
        try:
            match verb := request.POST.get("verb"):
                case "approve":
                    approvals.approve(approval, self.get_posted_text("reason"), by=self.actor)
                case "reject":
                    approvals.reject(approval, self.get_posted_text("reason"), by=self.actor)
                case "withdraw":
                    approvals.withdraw(approval, by=self.actor)
                case "note":
                    approvals.set_note(approval, self.get_posted_text("note"), by=self.actor)
                case "unattended" | "attended":
                    approvals.set_run_when_approved(approval, verb == "unattended", by=self.actor)
                case "run":
                    require_permission(self.actor, Verb.RUN, approval)
                    return self.get(request, ticket, call_tool(CONTINUE_TOOL, {"ticket": ticket}, by=self.actor))
        except ValidationError as refusal:
            messages.error(request, " ".join(refusal.messages))
            return self.get(request, ticket)
        return redirect(request.path)
