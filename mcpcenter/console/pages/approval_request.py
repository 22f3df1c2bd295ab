"""This module shows one approval request, for its approvers to decide and its requester to follow."""

from typing import Any

from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils.translation import gettext as _

from mcpcenter.actions import approvals
from mcpcenter.calls.console_call import call_tool
from mcpcenter.console.display.errors import show_error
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
from mcpcenter.queries.messages.decisions import format_hold_reason
from mcpcenter.queries.policy_snapshot import snapshot


class ApprovalRequestPage(ConsolePage):
    """This page shows a held call or a request for access, with the buttons that its reader may press."""

    template = "console/approval.html"

    def get(self, request: HttpRequest, ticket: str, answer: Json | None = None) -> HttpResponse:
        approval = self._get_approval(ticket)
        call = approval.ticket
        policy = snapshot.get_snapshot()
        is_requester = has_permission(self.actor, Verb.AMEND, approval)
        is_waiting = call.state in Ticket.WAITING if call else approval.is_open
        skill_is_open = bool(call and Run.objects.filter(pk=call.run, is_done=False).exists())
        call_state = call and (call.state, call.unattended, skill_is_open)
        call_context = self._build_call_context(approval, call) if call else {}
        return self.render_live(
            _("Approval"),
            [approval.revision, approval.is_open, approval.approved_by, call_state],
            approval=approval,
            reviewers=list_reviewers(approval, policy) if approval.is_open else (),
            earlier=list_earlier_decisions(approval, self.actor),
            may_review=can_review_now(self.actor, approval),
            may_note=is_requester and approval.is_open,
            may_withdraw=is_requester and is_waiting,
            answer=answer,
            arguments=get_display_arguments(approval, policy),
            skill_is_open=skill_is_open,
            **call_context,
        )

    def post(self, request: HttpRequest, ticket: str) -> HttpResponse:
        approval = self._get_approval(ticket)
        verb = request.POST.get("verb")
        try:
            match verb:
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
                    answer = call_tool(CONTINUE_TOOL, {"ticket": ticket}, by=self.actor)
                    return self.get(request, ticket, answer)
        except ValidationError as error:
            show_error(request, error)
            return self.get(request, ticket)
        return redirect(request.path)

    def _get_approval(self, ticket: str) -> Approval:
        return get_object_or_404(prefetch_approval_details(select_visible(self.actor, Approval)), pk=ticket)

    def _build_call_context(self, approval: Approval, call: Ticket) -> dict[str, Any]:
        """Return what the page shows of a held call, and which of its buttons for running it."""
        may_start = has_permission(self.actor, Verb.RUN, approval)
        return {
            "call": call,
            "may_start": may_start,
            "why": format_hold_reason(call.record),
            "preceding": list_preceding_calls(call),
            "may_run": may_start and call.state == Ticket.State.READY,
            "may_collect": may_start and call.state in (Ticket.State.RUNNING, Ticket.State.DONE),
        }
