"""This module calls a tool from the console, by the same path as a host."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.utils.translation import gettext as _

from mcpcenter.calls.console_call import call_tool
from mcpcenter.calls.pipeline.respond import find_ticket
from mcpcenter.console.display.template_filters import can_run_again
from mcpcenter.console.forms.posted_values import parse_number
from mcpcenter.console.forms.tool_arguments import ArgumentsForm
from mcpcenter.console.pages.base import ConsolePage
from mcpcenter.models import Approval, Call
from mcpcenter.policy.decide import list_usable_tools
from mcpcenter.policy.decision import Caller
from mcpcenter.policy.listing.tool_lists import CONTINUE_TOOL
from mcpcenter.policy.snapshot import Tool
from mcpcenter.policy.types import Json, ToolKind
from mcpcenter.queries.audit_log.credential_masking import mask_exposed_credentials
from mcpcenter.queries.auth.visibility import select_visible
from mcpcenter.queries.policy_snapshot import snapshot


class TryToolPage(ConsolePage):
    """This page makes a real call with the posted arguments, or continues the one whose ticket is posted."""

    template = "console/try.html"

    def get(self, request: HttpRequest) -> HttpResponse:
        assert self.actor.user
        caller = Caller(self.actor.user.pk, is_local=False)
        usable = list_usable_tools(snapshot.get_snapshot(), caller, snapshot.build_facts())
        tools = {tool.exposed_name: (tool, decision) for tool, decision in usable if tool.kind is ToolKind.TOOL}
        tool, decision = tools.get(request.GET.get("tool", ""), (None, None))
        form = self._build_form(tool) if tool else None
        answer: Json | None = None
        if "ticket" in request.POST:
            answer = call_tool(CONTINUE_TOOL, {"ticket": request.POST["ticket"]}, by=self.actor)
        elif tool and form and form.is_valid():
            answer = call_tool(tool.exposed_name, form.get_arguments(), by=self.actor)
        ticket = answer and find_ticket(answer)
        return self.render(
            _("Try it"),
            tools=[tool for tool, _decision in tools.values()],
            tool=tool,
            is_withheld=request.GET.get("tool") and not tool,
            decision=decision,
            form=form,
            answer=answer,
            ticket=ticket,
            is_held=ticket and Approval.objects.filter(pk=ticket, state=Approval.State.PENDING).exists(),
        )

    post = get

    def _build_form(self, tool: Tool) -> ArgumentsForm:
        """Return the form for the tool's arguments. With `?again=ID`, it starts with those of an earlier call."""
        has_arguments = self.request.method == "POST" and "ticket" not in self.request.POST
        form = ArgumentsForm(tool.definition, self.request.POST if has_arguments else None)
        call_id = parse_number(self.request.GET.get("again", ""))
        if call_id is not None:
            call = get_object_or_404(select_visible(self.actor, Call), pk=call_id)
            record = mask_exposed_credentials([call])[0].record
            form.prefill(record["arguments"] if can_run_again(record) else {})
        return form
